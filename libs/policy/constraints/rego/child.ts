import { spawn } from 'node:child_process';
import { truncate } from '../../../shared/process/errors.ts';

/**
 * Runs a program until it ends or standard input closes, which the kernel sees to even if Node is killed. It prints the
 * program's pid, and removes the directory last. The shell waits for both of its children, so none is left as a zombie.
 */
const WATCHDOG_SCRIPT = `
trap '' PIPE
directory=$1
shift
exec 3<&0
"$@" >&2 3<&- &
program=$!
echo $program
{ read -r line <&3; kill -KILL $program; } >/dev/null 2>&1 &
watch=$!
wait $program
status=$?
kill $watch 2>/dev/null
wait
command -p rm -rf -- "$directory"
exit $status
`;

export interface Child {
  readonly pid: number | undefined;
  /** Resolves, with the cause, once the program has ended and its directory is gone. */
  readonly ended: Promise<string>;
  kill(): void;
}

/** Starts a program with only the given environment, in a directory that is removed when it ends. The program cannot outlive this process. */
export function startChild(directory: string, command: string[], env: NodeJS.ProcessEnv): Child {
  // In a process group of its own, so that Ctrl-C leaves it to answer the reviews that are still running.
  const shell = spawn('/bin/sh', ['-c', WATCHDOG_SCRIPT, 'tidelog-opa', directory, ...command], {
    cwd: directory,
    env,
    detached: true,
  });
  let pid: number | undefined;
  let said = '';
  shell.stdout.setEncoding('utf8').once('data', (line: string) => (pid = Number(line)));
  shell.stderr
    .setEncoding('utf8')
    .on('data', (text: string) => (said = truncate(said + text.replace(/^.*"level":"warning".*\n/gm, ''), 1000)));
  const ended = new Promise<string>((resolve) => {
    shell.once('error', (error) => resolve(error.message));
    shell.once('close', (status, signal) => resolve(`${signal ?? `status ${status}`} ${said}`.trim()));
  });
  return {
    get pid() {
      return pid;
    },
    ended,
    kill: () => void shell.stdin.destroy(),
  };
}
