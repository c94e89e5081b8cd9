import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../libs/shared/process/version.ts';
import { refuse } from './support/options.ts';

const BENCHMARKS = [
  'operator',
  'one-pod',
  'large',
  'sustained',
  'scale',
  'mutation',
  'constraints',
  'overload',
  'audit',
  'policy-replay',
  'verify',
  'proxy',
  'witness',
  'changes',
  'why',
  'replay',
  'export',
  'compression',
  'fork',
  'ui',
];

const given = process.argv.slice(2);
const firstOption = given.findIndex((each) => each.startsWith('-'));
const names = firstOption < 0 ? given : given.slice(0, firstOption);
const options = given.slice(names.length);
if (options.length > 0 && names.length !== 1) refuse('Options belong to one benchmark: name it first.');

/** Each is a name, and after a colon the one measure of it that is wanted. */
const chosen = (names.length > 0 ? names : BENCHMARKS).map((each) => each.split(':'));
if (!chosen.every(([name = '']) => BENCHMARKS.includes(name))) {
  refuse(`Choose among ${BENCHMARKS.join(', ')}.`);
}
// Each has a process of its own, so that none inherits another's heap or compiled code.
for (const [name, ...measure] of chosen) {
  const { status } = spawnSync('jiti', [join(PACKAGE_ROOT, 'bench', `${name}.ts`), ...measure, ...options], {
    stdio: 'inherit',
  });
  if (status !== 0) process.exit(1);
}
