import { openBundles } from '../../../libs/history/joined/open.ts';
import { whenAborted } from '../../../libs/shared/process/tasks.ts';
import { bundleSource, liveSource, type HistorySource } from '../../../ui/server/history-source.ts';
import { serveUi } from '../../../ui/server/server.ts';
import { withLog } from '../../connect/log.ts';
import { styled, type Terminal } from '../../output/terminal.ts';
import type { UiSettings } from './settings.ts';
import { ReplayProcesses, type Flags } from './replay-processes.ts';
import { userCodeOf } from '../dev/user-code.ts';

export async function ui(settings: UiSettings, flags: Flags, out: Terminal, signal: AbortSignal): Promise<void> {
  const { port, file } = settings;
  const code = userCodeOf(settings);
  const serve = async (source: HistorySource, what: string): Promise<void> => {
    const replayer = new ReplayProcesses({ ...flags, ...code }, signal);
    const address = await serveUi(source, { port, replayer }, signal);
    out.line(`The history of ${what} is at `, styled('cyan', address));
    out.line(styled('dim', 'Whoever has that address can read it from this machine. Ctrl-C stops the server.'));
    await whenAborted(signal);
  };
  if (file === undefined) return withLog(settings, (log) => serve(liveSource(log), `instance ${log.names.instance}`));
  const bundle = await openBundles(file);
  const name = `${file[0]}${file.length > 1 ? ` and ${file.length - 1} more` : ''}`;
  await serve(bundleSource(bundle, name), name).finally(() => bundle.close());
}
