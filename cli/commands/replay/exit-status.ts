import { UserError } from '../../../libs/shared/process/errors.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

/** Status 1 says that a run diverged, so no other failure may end with it. */
export const COULD_NOT_REPLAY = 2;

/** Prints the error, and returns the exit status. */
export function explainFailure(error: unknown, notes: Terminal): number {
  if (error instanceof UserError) notes.line(styled('red', 'tidelog: '), error.message);
  else console.error(error);
  return COULD_NOT_REPLAY;
}

/** A module that ends the process during `task` would otherwise leave no report, and perhaps the status of a pass. */
export async function withExitGuard<T>(notes: Terminal, task: () => Promise<T>): Promise<T> {
  const onExit = (status: number): void => {
    notes.line(
      styled('red', 'tidelog: '),
      `The process ended with status ${status} before the replay was done. `,
      'Look in the module for process.exit(), an uncaught error or an await that never ends.',
    );
    process.exitCode = COULD_NOT_REPLAY;
  };
  process.on('exit', onExit);
  return task().finally(() => process.off('exit', onExit));
}
