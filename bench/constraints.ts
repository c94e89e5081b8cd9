import { Client } from 'undici';
import { createConstraintClient } from '../libs/policy/constraints/client.ts';
import { compileConstraint } from '../libs/policy/constraints/constraint.ts';
import { Inventory } from '../libs/policy/constraints/inventory.ts';
import { queryFor, type RegoJob } from '../libs/policy/constraints/rego/query.ts';
import { Gate } from '../libs/policy/constraints/rego/gate.ts';
import { locateOpa } from '../libs/policy/constraints/rego/locate.ts';
import { REVIEW_PATH } from '../libs/policy/constraints/rego/own-modules.ts';
import { regoReviewOf, reviewSubjectOf } from '../libs/policy/constraints/subject.ts';
import { readTemplate } from '../libs/policy/constraints/template.ts';
import { POINTS } from '../libs/policy/constraints/types.ts';
import type { JsonObject } from '../libs/shared/json/values.ts';
import { createLogger } from '../libs/shared/process/logger.ts';
import { freeze } from '../sandbox/freeze.ts';
import { notes, printFigures, rounded } from './support/report.ts';
import { quantile } from './support/rig.ts';
import { BROKEN_SHARE, podNumber, policiesOf } from './admission/templates.ts';

const TEMPLATES = 50;
const SYNCED = 5000;
const [WARM_UP, MEASURED] = [200, 1000];
const policies = policiesOf(TEMPLATES);
const point = POINTS.webhook;

const serving = { opaPid: 0, socket: '' };
const logger = createLogger('info', {}, { write: (line) => Object.assign(serving, JSON.parse(line)) });
const client = createConstraintClient({ logger });

async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

function expectCount(what: string, found: number, wanted: number): void {
  if (found !== wanted) throw new Error(`${found} ${what}, where ${wanted} were expected`);
}

async function review(object: JsonObject, violations: number): Promise<void> {
  const result = await client.review({ object, point });
  expectCount('violations', result.violations.filter(({ failure }) => !failure).length, violations);
  expectCount('results', result.violations.length, violations);
}

/** What the client puts in its query. */
async function jobsOfPolicies(): Promise<Omit<RegoJob, 'reviewJson'>[]> {
  const opa = await locateOpa(undefined);
  const gate = new Gate(async () => opa, { disabled: [], inventory: true, externalData: false });
  const jobs: Omit<RegoJob, 'reviewJson'>[] = [];
  for (const { template, constraint } of policies) {
    const spec = readTemplate(template);
    const code = await gate.session(new AbortController().signal, (admit) => admit(spec.rego ?? null));
    if ('problems' in code) throw new Error(JSON.stringify(code.problems));
    jobs.push({ key: spec.kind, code, parametersJson: compileConstraint(constraint, spec, 'refuse').parametersJson });
  }
  return jobs;
}

/** Turn about, so that both meet the same noise. The bare query is written before its clock starts. */
async function compareWithBareQuery(): Promise<{ ours: number[]; bare: number[] }> {
  const jobs = await jobsOfPolicies();
  const opa = new Client('http://localhost', { socketPath: serving.socket });
  const samples = { ours: [] as number[], bare: [] as number[] };
  for (let number = 0; number < WARM_UP + MEASURED; number++) {
    const object = podNumber(number);
    const reviewJson = JSON.stringify(regoReviewOf(reviewSubjectOf({ object, point }, new Inventory())));
    const { body } = queryFor(jobs.map((job) => ({ ...job, reviewJson })));
    const bare = await timed(async () => {
      const reply = await opa.request({ method: 'POST', path: REVIEW_PATH, body });
      const { result } = (await reply.body.json()) as { result: unknown[][] };
      expectCount('violations from opa', result.flat().length, TEMPLATES * BROKEN_SHARE);
    });
    const ours = await timed(() => review(object, TEMPLATES * BROKEN_SHARE));
    if (number < WARM_UP) continue;
    samples.bare.push(bare);
    samples.ours.push(ours);
  }
  await opa.close();
  return samples;
}

/** `opa` is stopped meanwhile, so a review that called it would time out. */
async function timeUnmatched(): Promise<number[]> {
  const samples: number[] = [];
  await freeze(serving.opaPid);
  for (let number = 0; number < MEASURED; number++) {
    const object = { ...podNumber(number), kind: 'PodTemplate' };
    samples.push(await timed(() => review(object, 0)));
  }
  process.kill(serving.opaPid, 'SIGCONT');
  return samples;
}

function load(added: typeof policies): Promise<number> {
  return timed(() => {
    for (const { template, constraint } of added) {
      client.upsertTemplate(template);
      client.upsertConstraint(constraint);
    }
    return client.settled();
  });
}

async function measure(): Promise<void> {
  notes.line(`Loading ${TEMPLATES} templates and ${SYNCED} synced objects`);
  for (let number = 0; number < SYNCED; number++) {
    const metadata = { name: `account-${number}`, namespace: number < 50 ? 'shop' : `team-${number % 100}` };
    client.upsertData({ apiVersion: 'v1', kind: 'ServiceAccount', metadata });
  }
  const loadMs = await load(policies.slice(1));
  const changeMs = await load(policies.slice(0, 1));
  const { ours, bare } = await compareWithBareQuery();
  const [median, bareMedian] = [quantile(ours, 0.5), quantile(bare, 0.5)];
  printFigures([
    {
      what: `A review against ${TEMPLATES} constraints`,
      value: median / bareMedian,
      unit: 'x',
      atMost: 1.3,
      detail: `median ${rounded(median)} ms, p99 ${rounded(quantile(ours, 0.99))} ms; straight to opa ${rounded(bareMedian)} ms`,
    },
    {
      what: 'A review that none matches',
      value: quantile(await timeUnmatched(), 0.5),
      unit: ' ms',
      detail: 'with opa stopped',
    },
    {
      what: `${TEMPLATES - 1} templates in force`,
      value: loadMs / 1000,
      unit: ' s',
      detail: `with ${SYNCED} synced objects`,
    },
    { what: 'One more in force', value: changeMs / 1000, unit: ' s', detail: 'a fresh opa, with the inventory' },
  ]);
}

await measure().finally(() => client.close());
