import assert from 'node:assert/strict';
import fc from 'fast-check';
import { ApiError } from '../../libs/shared/kube/errors.ts';
import { compileSelector, InvalidSelectorError, type LabelRequirement } from '../../libs/shared/kube/selectors.ts';
import { KubeTransport } from '../../libs/shared/kube/transport.ts';
import type { WireList } from '../../libs/shared/kube/watch.ts';
import { startCluster } from '../../sandbox/cluster.ts';
import { Supervisor } from '../../sandbox/supervisor.ts';
import { mutated } from '../inputs.ts';
import { attempt, property, REFUSED, type Target } from '../property.ts';

const KEYS = ['a', 'in', 'notin', 'constructor', 'example.com/b', 'k'.repeat(63)];
const VALUES = ['', 'x', 'in', '1', 'A_b.c-d', 'v'.repeat(63)];
const WORDS = [',', '(', ')', '=', '==', '!=', '!', ' ', ' in ', ' notin ', '/', 'a', 'a,'];

/** Each key has each value in one of these, and is missing from another. */
const LABELLED: Record<string, string>[] = Array.from({ length: VALUES.length + 1 }, (_, set) =>
  Object.fromEntries(
    KEYS.flatMap((key, index) => {
      const value = VALUES[(set + index) % (VALUES.length + 1)];
      return value === undefined ? [] : [[key, value]];
    }),
  ),
);

const space = fc.constantFrom('', ' ', '\t ');
const anyTerm = fc
  .tuple(
    fc.constantFrom(...KEYS),
    fc.constantFrom('', '!', '=', '==', '!=', 'in', 'notin'),
    fc.array(fc.constantFrom(...VALUES), { minLength: 1, maxLength: 3 }),
    space,
  )
  .map(([key, sign, values, gap]): { text: string; requirement: LabelRequirement } => {
    if (sign === '' || sign === '!') {
      return { text: sign + gap + key, requirement: { key, operator: sign ? 'DoesNotExist' : 'Exists' } };
    }
    const operator = sign === '!=' || sign === 'notin' ? 'NotIn' : 'In';
    if (sign.endsWith('in')) {
      return { text: `${key} ${sign}${gap}(${values.join(`,${gap}`)})`, requirement: { key, operator, values } };
    }
    return { text: [key, sign, values[0]].join(gap), requirement: { key, operator, values: values.slice(0, 1) } };
  });
const anySelector = fc.tuple(fc.array(anyTerm, { maxLength: 3 }), space).map(([terms, gap]) => ({
  text: terms.map(({ text }) => text).join(`${gap},`),
  matchExpressions: terms.map(({ requirement }) => requirement),
}));
const validText = anySelector.map(({ text }) => text);

export const selectors: Target = () => [
  property("a selector's text and its manifest form are one selector", anySelector, ({ text, matchExpressions }) => {
    assert.equal(compileSelector(text).text, compileSelector({ matchExpressions }).text);
    return 'accepted';
  }),
  property('other text is refused, or has a normal form that chooses the same', mutated(validText, WORDS), (text) => {
    const selector = attempt(() => compileSelector(text), InvalidSelectorError);
    if (selector === REFUSED) return 'refused';
    const normal = compileSelector(selector.text);
    assert.equal(normal.text, selector.text);
    for (const labels of LABELLED) assert.equal(normal.matches(labels), selector.matches(labels));
    return 'accepted';
  }),
];

export const selectorsLive: Target = async (onEnd) => {
  const supervisor = await Supervisor.create();
  onEnd(() => supervisor.stop());
  const { kubeconfig } = await startCluster(supervisor);
  const transport = await KubeTransport.open({ kubeconfig, context: undefined }, { userAgent: 'fuzz' });
  onEnd(() => transport.close());
  const path = '/api/v1/namespaces/fuzz/configmaps';
  const create = (at: string, metadata: object): Promise<unknown> =>
    transport.request({ method: 'POST', path: at, body: JSON.stringify({ metadata }) });
  await create('/api/v1/namespaces', { name: 'fuzz' });
  for (const [index, labels] of LABELLED.entries()) await create(path, { name: String(index), labels });

  const chosenByServer = (labelSelector: string): Promise<unknown> =>
    transport.json<WireList>({ method: 'GET', path, query: { labelSelector } }).then(
      ({ items }) => items?.map(({ metadata }) => LABELLED[Number(metadata.name)]),
      (error: unknown) => (error instanceof ApiError && error.code === 400 ? REFUSED : Promise.reject(error)),
    );
  return [
    property(
      'a selector chooses what the API server chooses',
      fc.oneof(validText, mutated(validText, WORDS, 300)),
      async (text) => {
        const selector = attempt(() => compileSelector(text), InvalidSelectorError);
        const theirs = await chosenByServer(text);
        // A manifest cannot say > or <, so Tidelog has neither. The API server takes a NUL for the end of the text.
        const isComparable = !/[<>\0]/.test(text);
        if (selector === REFUSED) {
          if (isComparable) assert.equal(theirs, REFUSED, 'the API server takes it');
          return 'refused';
        }
        const ours = LABELLED.filter((labels) => selector.matches(labels));
        // Only the normal form is ever sent, so Tidelog may take text that the API server would not.
        assert.deepEqual(await chosenByServer(selector.text), ours, `the normal form is ${selector.text}`);
        if (theirs !== REFUSED) assert.deepEqual(theirs, ours);
        return 'accepted';
      },
    ),
  ];
};
