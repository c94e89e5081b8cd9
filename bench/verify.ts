import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { dump } from 'js-yaml';
import { CLI_PATH } from '../sandbox/services.ts';
import { podNumber, policiesOf } from './admission/templates.ts';
import { readOptions } from './support/options.ts';
import { buildRelease, endedChildrenCpuSeconds, RELEASE } from './support/released.ts';
import { notes, printFigures, rounded, type Figure } from './support/report.ts';
import { quantile } from './support/rig.ts';

const TEMPLATES = 50;

const { rounds } = readOptions('verify', {
  counts: { rounds: { usual: 5, least: 1, most: 100, help: 'how often to run each build' } },
}).counts;

interface Sample {
  seconds: number;
  cpuSeconds: number;
}

const metadata = { name: 'web', namespace: 'shop' };
const SAMPLES = {
  allowed: { ...podNumber(1), metadata: { ...metadata, labels: { app: 'web', team: 'shop' } } },
  refused: { ...podNumber(1), metadata, spec: { containers: [{ name: 'app', image: 'app:latest' }] } },
  account: { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { ...metadata, name: 'account-0' } },
};
const SUITE = {
  apiVersion: 'test.gatekeeper.sh/v1alpha1',
  kind: 'Suite',
  tests: [
    {
      name: 'pods',
      template: 'template.yaml',
      constraint: 'constraint.yaml',
      cases: [
        { name: 'allowed', object: 'allowed.yaml', inventory: ['account.yaml'], assertions: [{ violations: 'no' }] },
        { name: 'refused', object: 'refused.yaml', assertions: [{ violations: 'yes' }] },
      ],
    },
  ],
};

/** A folder for each template, as libraries of policies have. */
async function writeSuites(root: string): Promise<void> {
  for (const [index, policy] of policiesOf(TEMPLATES).entries()) {
    const folder = join(root, `policy${index}`);
    await mkdir(folder);
    for (const [name, object] of Object.entries({ ...policy, ...SAMPLES, suite: SUITE }))
      await writeFile(join(folder, `${name}.yaml`), dump(object, { noRefs: true }));
  }
}

/** From the start of the process to its end. */
async function verify(cli: string, root: string): Promise<Sample> {
  const [startedAt, cpuBefore] = [performance.now(), endedChildrenCpuSeconds()];
  const { stdout } = await promisify(execFile)(process.execPath, [cli, 'policy', 'verify', `${root}/...`]);
  const seconds = (performance.now() - startedAt) / 1000;
  if (stdout.match(/^ok\s/gm)?.length !== TEMPLATES) throw new Error(`not every suite passed:\n${stdout}`);
  return { seconds, cpuSeconds: endedChildrenCpuSeconds() - cpuBefore };
}

function medianOf(samples: Sample[], field: keyof Sample): number {
  return quantile(
    samples.map((sample) => sample[field]),
    0.5,
  );
}

const release = await buildRelease();
const root = await mkdtemp(join(tmpdir(), 'tidelog-bench-'));
try {
  await writeSuites(root);
  notes.line(`Verifying ${TEMPLATES} templates`);
  const [ours, released]: [Sample[], Sample[]] = [[], []];
  // Turn about, so that both meet the same noise.
  for (let round = 0; round < rounds; round++) {
    ours.push(await verify(CLI_PATH, root));
    if (release) released.push(await verify(release, root));
  }
  const compared = (what: string, field: keyof Sample, atLeast?: number): Figure => {
    const [now, then] = [medianOf(ours, field), medianOf(released, field)];
    const detail = `${rounded(now)} s, against ${release ? `${rounded(then)} s` : 'no build of that commit'}`;
    return { what, value: then / now, unit: 'x', atLeast, detail };
  };
  printFigures([
    compared(`Speed against commit ${RELEASE}`, 'seconds', 1.5),
    compared('The same in CPU time, with opa', 'cpuSeconds'),
  ]);
} finally {
  await rm(root, { recursive: true, force: true });
}
