import type { AddressInfo } from 'node:net';
import { expect, onTestFailed, onTestFinished, vi } from 'vitest';
import { readStatus } from '../../libs/history/live/status.ts';
import { LogConnection } from '../../libs/shared/nats/connection.ts';
import { decodeEvent, latestStateMarkers, type LogEvent } from '../../libs/shared/records/events.ts';
import { decodeRecord } from '../../libs/shared/records/format.ts';
import type { StreamRole } from '../../libs/shared/nats/names.ts';
import { scan, type LogMessage } from '../../libs/shared/nats/reader.ts';
import { requestSubject, type WitnessedRequest } from '../../libs/shared/records/requests.ts';
import type { Requeue } from '../../libs/shared/records/requeues.ts';
import { decodeRun, type RunRecord } from '../../libs/shared/records/results.ts';
import { logSettings } from '../../libs/shared/nats/settings.ts';
import { resolveSettings } from '../../libs/shared/process/settings.ts';
import { EmbeddedService } from '../../sandbox/embedded.ts';
import { startNats, type NatsOptions, type SandboxNats } from '../../sandbox/nats.ts';
import { freePort } from '../../sandbox/ports.ts';
import { startService, type SandboxService, type ServiceCommand } from '../../sandbox/services.ts';
import { awaitWebhooksInForce } from '../../sandbox/webhooks.ts';
import { serveAdmission } from '../../services/admission/main.ts';
import { admissionSettings } from '../../services/admission/settings.ts';
import { serveAudit } from '../../services/audit/main.ts';
import { auditSettings } from '../../services/audit/settings.ts';
import { builtInCode } from '../../services/reconcilers/built-in.ts';
import { serveReconcilers } from '../../services/reconcilers/main.ts';
import type { WorkerCode } from '../../services/reconcilers/worker-code.ts';
import { reconcilerSettings } from '../../services/reconcilers/settings.ts';
import { serveAggregator } from '../../services/status-aggregator/main.ts';
import { aggregatorSettings } from '../../services/status-aggregator/settings.ts';
import { serveWatcher } from '../../services/watcher/main.ts';
import { watcherSettings } from '../../services/watcher/settings.ts';
import { tidelog } from './cli.ts';
import type { TestCluster } from './cluster.ts';

/** Settings by their names in the tables, with values as a user would type them: `{ retention: '2s' }`. */
type Flags = Record<string, string>;
type Serve = ConstructorParameters<typeof EmbeddedService>[2];

/** Long enough that a busy machine loses no lease by accident. Tests of leases set their own. */
const EMBEDDED_DEFAULTS = { lease: '20s', shutdownTimeout: '2s' };

/** One Tidelog instance on its own NATS. Services are embedded, or are processes where a test must kill or pause them. */
export class TestInstance {
  readonly cluster: TestCluster;
  readonly nats: SandboxNats;
  /** The test's own connection. */
  readonly log: LogConnection;
  readonly #embedded: EmbeddedService[] = [];
  readonly #processes: SandboxService[] = [];

  constructor(cluster: TestCluster, nats: SandboxNats, log: LogConnection) {
    this.cluster = cluster;
    this.nats = nats;
    this.log = log;
  }

  /** For a whole file: stop it in `afterAll`. A single test uses `startInstance`. */
  static async start(cluster: TestCluster, options: NatsOptions = {}) {
    const nats = await startNats(cluster.supervisor, options);
    const log = await LogConnection.open(resolveSettings(logSettings, { natsUrl: nats.url }, {}), 'test');
    return new TestInstance(cluster, nats, log);
  }

  watcher(flags: Flags = {}) {
    const settings = resolveSettings(watcherSettings, this.#flags(flags), {});
    return this.#embed('watcher', (context) => serveWatcher(settings, context));
  }

  /** Runs the controllers that `add` adds, or else the built-in ones. */
  worker(add?: WorkerCode['adders'][number] | WorkerCode['adders'], flags: Flags = {}, version = 'test') {
    const settings = resolveSettings(reconcilerSettings, this.#flags(flags), {});
    return this.#embed('worker', (context) =>
      serveReconcilers(settings, context, {
        code: add ? { version, adders: [add].flat() } : builtInCode(settings),
        ownsLog: true,
      }),
    );
  }

  aggregator(flags: Flags = {}) {
    const settings = resolveSettings(aggregatorSettings, this.#flags(flags), {});
    return this.#embed('aggregator', (context) => serveAggregator(settings, context, { ownsLog: true }));
  }

  /** Needs the install namespace, by default `gatekeeper-system`. It registers no webhook unless the flags say so. */
  admission(flags: Flags = {}) {
    const given = this.#flags({ listen: '127.0.0.1:0', shutdownDelay: '0', ...flags });
    const settings = resolveSettings(admissionSettings, given, {});
    let onListening = (_address: AddressInfo) => {};
    const address = new Promise<AddressInfo>((resolve) => (onListening = resolve));
    const serve: Serve = (context) => serveAdmission(settings, context, onListening);
    return Object.assign(this.#embed('admission', serve, settings.podName), { address });
  }

  /** Start a watcher first. It resolves once the API server calls the witness for the kinds that are recorded. */
  async witness(flags: Flags = {}) {
    const states = async () => (await latestStateMarkers(this.log, this.log.link)).map(({ state }) => state);
    await vi.waitFor(async () => expect((await states()).join()).toMatch(/^(?!.*listing).*complete/), 60_000);
    const listen = `127.0.0.1:${await freePort()}`;
    const webhookUrl = `https://${listen}`;
    const service = this.admission({ features: 'witness', listen, webhookUrl, ...flags });
    await service.ready();
    await awaitWebhooksInForce(this.cluster.transport, { webhookUrl });
    return Object.assign(service, { webhookUrl });
  }

  /** Needs the install namespace too. */
  audit(flags: Flags = {}) {
    const settings = resolveSettings(auditSettings, this.#flags(flags), {});
    return this.#embed('audit', (context) => serveAudit(settings, context, { ownsLog: true }), settings.podName);
  }

  async spawn(command: ServiceCommand, args: string[] = [], env: NodeJS.ProcessEnv = {}) {
    const name = `${command}-process-${this.#processes.length + 1}`;
    const { supervisor, kubeconfig } = this.cluster;
    const service = await startService(supervisor, command, { name, natsUrl: this.nats.url, kubeconfig, args, env });
    this.#processes.push(service);
    return service;
  }

  cli(...args: string[]) {
    return tidelog(args, { NATS_URL: this.nats.url, KUBECONFIG: this.cluster.kubeconfig });
  }

  status() {
    return readStatus(this.log, this.log.link);
  }

  events() {
    return this.#readAll('events', (message): LogEvent & { subject: string; sequence: number } => ({
      ...decodeEvent(message),
      subject: message.subject,
      sequence: message.sequence,
    }));
  }

  requeues() {
    return this.#readAll('requeues', ({ data, subject }) => decodeRecord<Requeue>(data, subject));
  }

  async requests() {
    const decode = ({ data, subject }: LogMessage) => decodeRecord<WitnessedRequest>(data, subject);
    return this.#readAll('violations', decode, requestSubject(this.log.names, '*', {}));
  }

  async runs(where: Partial<Pick<RunRecord, 'controller' | 'key' | 'worker'>> = {}) {
    const runs = await this.#readAll('results', decodeRun);
    return runs.filter((run) =>
      Object.entries(where).every(([field, value]) => run[field as keyof RunRecord] === value),
    );
  }

  /** The end of every service's log. */
  logs() {
    const embedded = this.#embedded.flatMap(({ lines }) => lines.slice(-40));
    const spawned = this.#processes.flatMap(({ process: child }) =>
      child
        .output()
        .split(/(?<=\n)/)
        .slice(-40),
    );
    return [...embedded, ...spawned].join('');
  }

  async stop() {
    await Promise.all(this.#processes.map(({ process: child }) => child.kill()));
    // With NATS gone first, nobody waits for a handover.
    await this.nats.kill();
    await Promise.all(this.#embedded.map((service) => service.stop()));
    await this.log.close();
  }

  #flags(flags: Flags) {
    return { ...EMBEDDED_DEFAULTS, natsUrl: this.nats.url, kubeconfig: this.cluster.kubeconfig, ...flags };
  }

  #embed(role: string, serve: Serve, name = `${role}-${this.#embedded.length + 1}`) {
    const service = new EmbeddedService(name, 'info', serve);
    this.#embedded.push(service);
    return service;
  }

  async #readAll<T>(role: StreamRole, decode: (message: LogMessage) => T, filter = this.log.names.subject(role, '>')) {
    const { names, link: signal } = this.log;
    const all: T[] = [];
    const onMessage = (message: LogMessage) => void all.push(decode(message));
    await scan(this.log, {
      stream: names.stream(role),
      filter,
      from: { sequence: 1 },
      signal,
      onMessage,
    });
    return all;
  }
}

/** An instance that ends with the test, and shows its services' logs if the test fails. */
export async function startInstance(cluster: TestCluster, options: NatsOptions = {}) {
  const instance = await TestInstance.start(cluster, options);
  let logs = '';
  onTestFinished(async () => {
    logs = instance.logs();
    await instance.stop();
  });
  onTestFailed(() => console.error(logs));
  return instance;
}
