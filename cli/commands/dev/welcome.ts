import { join } from 'node:path';
import type { DevEnvironment } from '../../../sandbox/dev.ts';
import { shellQuote } from '../../../libs/shared/process/shell-quote.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

type Suggestion = [what: string, command: string];

const FOLLOW: Suggestion = ['Follow events and runs (leave it running)', 'tidelog tail'];
const WITH_EXAMPLE: Suggestion[] = [
  FOLLOW,
  [
    'Change the data, and see it reach the copies',
    `kubectl patch ccm app-info --type merge -p '{"spec":{"data":{"region":"eu-west"}}}'`,
  ],
  [
    'See the example mutator change a Pod, and the example constraint warn of it',
    'kubectl run web -n shop --image=nginx:1 -o yaml | grep imagePullPolicy',
  ],
];
const WITH_USER_CODE: Suggestion[] = [
  FOLLOW,
  ['Give your controllers an object', 'kubectl apply -f FILE'],
  ['See their workers, timers and failing keys', 'tidelog status'],
];

export async function printExample({ cluster }: DevEnvironment, out: Terminal): Promise<void> {
  const selector = '--field-selector=metadata.name=app-info';
  const copies = await cluster?.kubectl(['get', 'configmaps', '--all-namespaces', selector]);
  out.line();
  out.line(
    styled('green', 'Tidelog is running.'),
    cluster ? ' The example ClusterConfigMap has these copies:' : ' The examples were not applied to your cluster.',
  );
  if (copies === undefined) return;
  out.line();
  for (const row of copies.trimEnd().split('\n')) out.line(`  ${row}`);
}

export function printThingsToTry(
  { natsUrl, cluster, binDirectory }: DevEnvironment,
  { hasUserCode, directory, page }: { hasUserCode: boolean; directory: string; page: string },
  out: Terminal,
): void {
  const command = (text: string): void => out.line('  ', styled('cyan', text));
  const suggestions = hasUserCode ? WITH_USER_CODE : cluster ? WITH_EXAMPLE : [FOLLOW];
  out.line();
  out.line('See what happens, and why, at ', styled('cyan', page));
  out.line();
  out.line('In another terminal:');
  out.line();
  if (cluster) command(`export KUBECONFIG=${shellQuote(cluster.kubeconfig)}`);
  command(`export NATS_URL=${natsUrl}`);
  command(`export PATH=${shellQuote(binDirectory)}:"$PATH"`);
  for (const [index, [what, text]] of suggestions.entries()) {
    out.line();
    out.line(`${index + 1}. ${what}:`);
    command(text);
  }
  out.line();
  if (cluster && !cluster.hasControllerManager) {
    out.line(
      styled(
        'yellow',
        'Without a controller manager, nothing is garbage collected and namespaces never finish deleting.',
      ),
    );
  }
  out.line(styled('dim', `Logs are in ${join(directory, 'logs')}. Ctrl-C stops everything and removes its data.`));
}
