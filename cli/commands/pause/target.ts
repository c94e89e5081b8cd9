import { setTimeout as delay } from 'node:timers/promises';
import { loadEntries, membersIn } from '../../../libs/history/live/status.ts';
import { PauseStore } from '../../../libs/engine/limits/pauses/pause-store.ts';
import { isNotFound } from '../../../libs/shared/kube/errors.ts';
import { KubeTransport } from '../../../libs/shared/kube/transport.ts';
import { LogConnection } from '../../../libs/shared/nats/connection.ts';
import { isAssignmentKey, type Assignment, type Heartbeat } from '../../../libs/shared/membership/members.ts';
import { logSettings } from '../../../libs/shared/nats/settings.ts';
import { streamState } from '../../../libs/shared/nats/streams.ts';
import { bucketStream } from '../../../libs/shared/nats/names.ts';
import { messageOf } from '../../../libs/shared/process/errors.ts';
import { resolveSettings } from '../../../libs/shared/process/settings.ts';
import { VERSION } from '../../../libs/shared/process/version.ts';
import { devAddress, devCluster } from '../../../sandbox/dev-address.ts';
import { withDataDir } from '../../connect/data-dir.ts';
import type { InspectSettings } from '../../connect/log.ts';
import { connectToInstall, findInstall } from '../../connect/install.ts';

/** The instance's members and controllers, according to the log. */
export interface Members {
  live: Heartbeat[];
  /** The controllers that have ever had partitions, though their workers may be down. */
  assigned: string[];
}

/** The instance that `pause` and `resume` act on. They need its API server, and only consult its log. */
export interface PauseTarget {
  store: PauseStore;
  server: string;
  /** Resolves with the reason if the log does not answer in that time. */
  members: (timeoutMs?: number) => Promise<Members | string>;
  /** False also if the user may not read namespaces. */
  lacksNamespace: (name: string) => Promise<boolean>;
}

const MEMBERS_TIMEOUT_MS = 10_000;

async function readMembers(log: LogConnection): Promise<Members> {
  const entries = await loadEntries(log, log.link);
  const members = membersIn(entries, (await streamState(log, bucketStream(log))).now);
  const assignments = [...entries.values()].filter(({ key }) => isAssignmentKey(key));
  return {
    live: members.filter(({ state }) => state !== 'silent').map(({ heartbeat }) => heartbeat),
    assigned: assignments.flatMap(({ value }) => (value as Partial<Assignment> | undefined)?.controller ?? []),
  };
}

/** A standby, or a process whose NATS is down, can still store a pause if it knows its instance. */
function withDataDirIfActive(settings: InspectSettings): InspectSettings {
  try {
    return withDataDir(settings);
  } catch (error) {
    if (settings.instance === undefined) throw error;
    return settings;
  }
}

/** Finds the instance as `tidelog status` does, so that both commands mean the same one. */
export async function withTarget(given: InspectSettings, use: (target: PauseTarget) => Promise<void>): Promise<void> {
  const settings = withDataDirIfActive(given);
  const { natsUrl, kubeconfig, context, installNamespace } = settings;
  const isClusterAsked = (kubeconfig ?? context ?? installNamespace) !== undefined;
  const dev = natsUrl || isClusterAsked ? undefined : devAddress();
  const own = { kubeconfig: kubeconfig ?? (process.env.KUBECONFIG || undefined), context };
  const transport = await KubeTransport.open(dev ? devCluster() : own, { userAgent: `tidelog/${VERSION}` });
  let connecting: Promise<{ log: LogConnection; close?: () => void }> | undefined;
  try {
    // With --instance, the user needs no right to search for the install.
    const install =
      natsUrl || dev
        ? undefined
        : await findInstall(transport, settings).catch((error: unknown) => {
            if (settings.instance === undefined) throw error;
          });
    const defaults = resolveSettings(
      logSettings,
      { natsUrl: dev, instance: install?.instance ?? settings.instance },
      {},
    );
    const direct = { ...settings, natsUrl: natsUrl ?? defaults.natsUrl, instance: defaults.instance };
    const opened = (connecting = install
      ? connectToInstall(transport, install, 'reader')
      : LogConnection.open(direct, 'tidelog-cli').then((log) => ({ log })));
    opened.catch(() => {});
    const members = (timeoutMs = MEMBERS_TIMEOUT_MS): Promise<Members | string> =>
      Promise.race([
        opened.then(({ log }) => readMembers(log)).catch(messageOf),
        delay(timeoutMs, 'NATS does not answer.', { ref: false }),
      ]);
    const lacksNamespace = (name: string): Promise<boolean> =>
      transport
        .json({ method: 'GET', path: `/api/v1/namespaces/${encodeURIComponent(name)}` })
        .then(() => false, isNotFound);
    await use({ store: new PauseStore(transport, direct.instance), server: transport.server, members, lacksNamespace });
  } finally {
    void connecting?.then(({ log, close }) => log.close().finally(close)).catch(() => {});
    await transport.close();
  }
}
