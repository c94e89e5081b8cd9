import { exportBundle, type Exported, type ExportRequest } from '../../../libs/history/bundle/export.ts';
import { describePosition, isBeforeHorizon } from '../../../libs/history/archive/points.ts';
import { isSecretKind } from '../../../libs/shared/kube/redaction.ts';
import { describeSource } from '../../../libs/shared/records/sources.ts';
import { UserError } from '../../../libs/shared/process/errors.ts';
import { formatSize } from '../../../libs/shared/process/units.ts';
import { withSteadyArchive } from '../../connect/archive.ts';
import type { InspectSettings } from '../../connect/log.ts';
import { counted } from '../../output/phrases.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

export interface ExportSettings extends InspectSettings, Pick<ExportRequest, 'since' | 'until' | 'withoutUsers'> {
  file: string | undefined;
  controller: string[] | undefined;
  namespace: string[] | undefined;
  output: 'text' | 'json';
}

function printContents(file: string, { bytes, extent, contents, witness }: Exported, out: Terminal): void {
  const { horizon, end, sources, namespaces, gaps } = extent;
  out.line('Wrote ', styled('bold', file), `, ${formatSize(bytes)}.`);
  out.line(`From ${describePosition(horizon)} to ${describePosition(end)}.`);
  if (namespaces) out.line(`Only ${namespaces.join(', ')} and cluster-scoped objects.`);
  out.line();
  out.table(
    ['SOURCE', 'VERSIONS', 'DELETIONS'],
    Object.entries(sources).map(([id, source]) => [
      describeSource(source) + (isSecretKind(source) ? ' (no values)' : ''),
      String(contents.sources[id]?.versions ?? 0),
      String(contents.sources[id]?.deletions ?? 0),
    ]),
  );
  out.line();
  const controllers = Object.entries(contents.controllers);
  if (controllers.length === 0) out.line('No runs.');
  else {
    const rows = controllers.map(([name, { runs, withheld }]) => [name, String(runs), String(withheld)]);
    out.table(['CONTROLLER', 'RUNS', 'WITHOUT CONTENTS'], rows);
  }
  out.line();
  if (gaps.length > 0) out.line(`Gaps left by "tidelog forget": ${gaps.length}.`);
  if (contents.runsBeyondNamespaces > 0) {
    out.line(styled('yellow', `Runs that may hold objects of other namespaces: ${contents.runsBeyondNamespaces}.`));
  }
  if (witness.state === 'left-out')
    out.line("The witness's requests are left out. Objects and runs may still name users.");
  if (contents.requests) {
    const held = `It holds ${counted(contents.requests, 'witnessed request')}, with user names and groups.`;
    out.line(styled('yellow', `${held} --without-users leaves them out.`));
  }
  out.line("It holds these objects in full, and the runs' settings, requests, answers and log lines.");
  out.line("It holds no Secret's values, unless a controller copied them elsewhere. zcat shows all of it.");
}

export async function exportHistory(settings: ExportSettings, out: Terminal, notes: Terminal): Promise<void> {
  const { file, since, until, withoutUsers, controller: controllers, namespace: namespaces } = settings;
  if (file === undefined || file === '-') throw new UserError('Name the file to write: -f incident.tidelog.gz');
  // An interruption unwinds the export, which removes its partial file. A second one ends the process at once.
  const interruption = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.once(signal, () => interruption.abort(new UserError(`Interrupted. ${file} was not written.`)));
  }
  const exported = await withSteadyArchive({ ...settings, file: undefined }, (archive, progress) =>
    exportBundle(archive, file, {
      since,
      until,
      controllers,
      namespaces,
      withoutUsers,
      onProgress: (records) => {
        interruption.signal.throwIfAborted();
        progress.update(() => `Exporting: ${records} records read`);
      },
    }),
  );
  if (since && isBeforeHorizon(since, exported.extent)) {
    notes.line(`History reaches back only to ${describePosition(exported.extent.horizon)}.`);
  }
  if (settings.output === 'json') out.json({ file, ...exported }, 2);
  else printContents(file, exported, out);
}
