import { sharedAbortController } from '../libs/shared/process/tasks.ts';

/** Runs a command that goes on until it is interrupted, which is its normal end. */
export async function untilInterrupted(command: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const interruption = sharedAbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => interruption.abort());
  await command(interruption.signal).catch((error: unknown) => {
    if (!interruption.signal.aborted) throw error;
  });
}
