import { expect, test } from 'vitest';
import { styled, Terminal } from '../../cli/output/terminal.ts';
import { passes, type FeedItem } from '../../libs/history/live/feed.ts';
import { aliasesOf, namesKind, withoutAlias } from '../../libs/history/archive/kind-names.ts';
import type { RunRecord } from '../../libs/shared/records/results.ts';
import { ESCAPE } from './helpers.ts';

function printed(screen: { isTTY: boolean; colours: boolean }, print: (out: Terminal) => void) {
  let text = '';
  const write = (chunk: string) => ((text += chunk), true);
  print(new Terminal({ isTTY: screen.isTTY, hasColors: () => screen.colours, write }));
  return text;
}

test.for([
  { isTTY: true, colours: true, text: `${ESCAPE}[31mred\\u001b[0m${ESCAPE}[0m\n` },
  { isTTY: true, colours: false, text: 'red\\u001b[0m\n' },
  { isTTY: false, colours: true, text: 'red\\u001b[0m\n' },
])('only a terminal that wants colour gets it, and only ours: $isTTY, $colours', ({ text, ...screen }) => {
  expect(printed(screen, (out) => out.line(styled('red', `red${ESCAPE}[0m`)))).toBe(text);
});

test('columns line up by what is shown, and one long cell does not widen the rest', () => {
  const rows = [
    ['a\n', '1'],
    ['x'.repeat(100), '2'],
  ];
  const lines = printed({ isTTY: false, colours: false }, (out) => out.table(['NAME', 'N'], rows)).split('\n');
  expect(lines.slice(0, 3).map((line) => line.length)).toEqual([83, 83, 103]);
});

test.for<[string, string, string, boolean]>([
  ['cm', 'v1', 'ConfigMap', true],
  ['ConfigMaps', 'v1', 'ConfigMap', true],
  ['ingresses', 'networking.k8s.io/v1', 'Ingress', true],
  ['networkpolicies.networking', 'networking.k8s.io/v1', 'NetworkPolicy', true],
  ['deploy.v1.apps', 'apps/v1', 'Deployment', true],
  ['configmap', 'extensions.toolkit.fluxcd.io/v1alpha1', 'ClusterConfigMap', false],
  ['deployment.app', 'apps/v1', 'Deployment', false],
  ['events.events.k8s.io', 'v1', 'Event', false],
])('kinds are named as for kubectl: %s for %s %s is %s', ([typed, apiVersion, kind, names]) => {
  expect(namesKind(typed, { apiVersion, kind })).toBe(names);
});

test('a kind is also named by its short names and irregular plural, once the log has them', () => {
  const Mouse = { apiVersion: 'zoo.example.com/v1', kind: 'Mouse' };
  const aliases = aliasesOf({ ...Mouse, plural: 'mice', shortNames: ['ms', 'mouses'], namespaced: true, verbs: [] });
  expect(aliases).toEqual(['mice', 'ms']);
  const sources = [
    { ...Mouse, aliases },
    { apiVersion: 'cluster.example.com/v1', kind: 'MachineSet', aliases: ['ms'] },
  ];
  expect(['mice', 'ms.zoo', 'mouse', 'cm'].map((typed) => withoutAlias(typed, sources))).toEqual([
    'Mouse.zoo.example.com',
    'Mouse.zoo.example.com',
    'mouse',
    'cm',
  ]);
  expect(() => withoutAlias('ms', sources)).toThrow('could be Mouse.zoo.example.com or MachineSet.cluster.example.com');
});

test('a run concerns its key and what it wrote, but not what it only read', () => {
  const target = (namespace: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', namespace, name: 'copy' });
  const run: Partial<RunRecord> = {
    kind: { apiVersion: 'v1', kind: 'Namespace' },
    key: 'own',
    calls: [
      { verb: 'create', target: target('written'), code: 201 },
      { verb: 'get', target: target('read'), code: 200 },
    ],
  };
  const item: FeedItem = { type: 'run', time: '', sequence: 1, run: run as RunRecord };
  expect(['own', 'written', 'read'].filter((namespace) => passes(item, { namespace }))).toEqual(['own', 'written']);
});
