import { dirname, isAbsolute, join } from 'node:path';
import { POINTS, type ConstraintClient } from '../../../libs/policy/constraints/types.ts';
import { reviewExpanded } from '../../../libs/policy/expansion/review.ts';
import { isJsonObject, textOf, type JsonObject } from '../../../libs/shared/json/values.ts';
import { ConstraintTemplate } from '../../../libs/resources/constraint-template.ts';
import { groupKindOf, type KindName } from '../../../libs/shared/kube/objects.ts';
import { UserError } from '../../../libs/shared/process/errors.ts';
import { withKnownActions } from './input/actions.ts';
import {
  idOf,
  isConstraint,
  mentionsNamespaceObject,
  refusalIn,
  withChosenEngines,
  type ReviewOptions,
} from './input/constraints.ts';
import { readManifests, type Manifest } from './input/files.ts';
import type * as Objects from './input/objects.ts';
import type * as Scopes from './input/scopes.ts';
import type { Notes } from './notes.ts';
import { compilePattern, type Assertion, type Case, type Suite, type Test } from './input/suites.ts';

const ADMISSION_REVIEW = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' };

// These two bring the schemas of all our kinds, which `opa` need not wait for. Most suites never need the second.
const loadScopes = (): Promise<typeof Scopes> => import('./input/scopes.ts');
const loadExpansion = (): Promise<typeof Objects> => import('./input/objects.ts');

function hasKind(object: JsonObject, kind: KindName): boolean {
  return groupKindOf(object as JsonObject & KindName) === groupKindOf(kind);
}

function fail(reason: string): never {
  throw new UserError(reason);
}

function check({ violations, message }: Assertion, messages: string[]): void {
  const pattern = compilePattern(message, `The message ${JSON.stringify(message)}`);
  const count = messages.filter((each) => pattern.test(each)).length;
  const wanted = violations ?? true;
  if (wanted === true ? count > 0 : count === Number(wanted)) return;
  const got = `got ${count} violations${message && ` containing ${JSON.stringify(message)}`}`;
  const want = wanted === true ? 'at least 1' : wanted ? `exactly ${wanted}` : 'none';
  fail(`unexpected number of violations: ${got} but want ${want}: got messages [${messages.join(' ')}]`);
}

function subjectOf(
  { object, origin }: Manifest,
  { asStored }: typeof Scopes,
): { object: JsonObject } | { request: JsonObject } {
  if (!hasKind(object, ADMISSION_REVIEW)) return { object: asStored(object) };
  return isJsonObject(object.request)
    ? { request: object.request }
    : fail(`The AdmissionReview in ${origin} has no request.`);
}

function namespaceOf(subject: ReturnType<typeof subjectOf>, { isNamespace }: typeof Scopes): string {
  const request = 'request' in subject ? subject.request : subject;
  const object = request.object ?? ('oldObject' in request ? request.oldObject : undefined);
  if (!isJsonObject(object) || isNamespace(object)) return '';
  return textOf(request, 'namespace') || textOf(object.metadata, 'namespace');
}

/**
 * Runs tests one after another on one client, since starting `opa` takes longer than most suites. They stay independent:
 * only the constraint of the present test and the inventory of the present case are ever loaded. A failure is a `UserError`.
 */
export class SuiteRunner {
  readonly #client: ConstraintClient;
  readonly #options: ReviewOptions;
  readonly #notes: Notes;
  readonly #files = new Map<string, Promise<Manifest[]>>();
  /** By name, the template that the client was last given. */
  readonly #templates = new Map<string, JsonObject>();
  #expansion: Objects.Expansion | undefined;
  #readsNamespace = false;

  constructor(client: ConstraintClient, options: ReviewOptions, notes: Notes) {
    this.#client = client;
    this.#options = options;
    this.#notes = notes;
  }

  /** Compiles the first template of each name, all in one go. Rejects only if `opa` cannot be run. */
  async prepare(tests: { suite: Suite; test: Test }[]): Promise<void> {
    // A template that cannot be read fails its own test later.
    const read = await Promise.allSettled(tests.map(({ suite, test }) => this.#templateOf(suite, test)));
    for (const { object } of read.flatMap((each) => (each.status === 'fulfilled' ? [each.value] : []))) {
      if (!this.#templates.has(idOf(object).name)) this.#give(object);
    }
    await Promise.all([this.#client.settled(), this.#readAhead(tests)]);
  }

  /** Returns whether there is a constraint to run the cases against, which an `invalid` test never has. */
  async begin(suite: Suite, test: Test): Promise<boolean> {
    const client = this.#client;
    for (const earlier of client.constraints()) client.removeConstraint(earlier);
    const template = await this.#templateOf(suite, test);
    const constraint = await this.#first(suite, test.constraint, 'constraint', isConstraint);
    this.#give(template.object);
    await client.settled();
    const status = client.templateStatus(idOf(template.object).name);
    const broken = refusalIn(status, template);
    if (broken) fail(broken);

    const id = idOf(constraint.object);
    const kind = status?.inForce?.kind;
    if (id.kind !== kind)
      fail(`The constraint in ${constraint.origin} is a ${id.kind}, but the template defines ${kind}.`);
    client.upsertConstraint(withKnownActions(constraint.object, this.#notes));
    const refusal = refusalIn(client.constraintStatus(id), constraint);
    if (refusal) client.removeConstraint(id);
    if (test.invalid)
      return refusal ? false : fail(`The constraint in ${constraint.origin} should be invalid, but is valid.`);
    if (refusal) fail(refusal);

    this.#readsNamespace = mentionsNamespaceObject(template.object);
    const policies = test.expansion ? await this.#read(suite, test.expansion, 'expansion') : undefined;
    this.#expansion =
      policies && (await loadExpansion()).expansionOf(policies, this.#options.ownerReferences, this.#notes);
    if (this.#expansion?.counts().active === 0) fail(`${test.expansion} has no ExpansionTemplate.`);
    return true;
  }

  /** Runs a case of the test that began last. */
  async run(suite: Suite, { object, inventory, assertions }: Case, onTrace: (trace: string) => void): Promise<void> {
    if (assertions.length === 0) fail('The case has no assertions.');
    const [manifest, second] = await this.#read(suite, object, 'object');
    if (!manifest || second) fail(`${object} must have exactly one object.`);
    const synced = (await Promise.all(inventory.map((path) => this.#read(suite, path, 'inventory')))).flat();
    const nameless = synced.find((each) => !idOf(each.object).name);
    if (nameless) fail(`An object in ${nameless.origin} has no name.`);

    const scopes = await loadScopes();
    const { asStored, isNamespace, scopesAmong } = scopes;
    const subject = subjectOf(manifest, scopes);
    const namespaceName = namespaceOf(subject, scopes);
    const objects = synced.map((each) => asStored(each.object));
    const namespace = objects.findLast((each) => isNamespace(each) && idOf(each).name === namespaceName);
    const constraints = this.#client;
    try {
      for (const each of objects) constraints.upsertData(each);
      await constraints.settled();
      const input = { ...subject, namespace, point: POINTS.gator, trace: this.#options.trace };
      const expansion = this.#expansion;
      const { violations, trace, matched } = await (expansion
        ? (await loadExpansion()).whileExpanding(manifest, reviewExpanded({ constraints, expansion }, input))
        : constraints.review(input));
      if (trace) onTrace(trace);
      if (this.#readsNamespace && matched > 0 && !namespace) {
        const isNamespaced =
          namespaceName !== '' || (scopesAmong(objects)(manifest.object) === 'Namespaced' && 'object' in subject);
        const reason = "its case's inventory lacks its Namespace";
        if (isNamespaced) this.#notes.warn(`The object in ${manifest.origin} has no namespaceObject, since ${reason}.`);
      }
      // Whether a policy ends in time depends on the machine, so no assertion may count on it.
      if (violations.some(({ failure }) => failure === 'timeout')) fail('The constraint gave no answer in time.');
      const messages = violations.map(({ msg }) => msg);
      for (const assertion of assertions) check(assertion, messages);
    } finally {
      for (const each of objects) {
        constraints.removeData({
          ...idOf(each),
          apiVersion: textOf(each, 'apiVersion'),
          namespace: textOf(each.metadata, 'namespace'),
        });
      }
    }
  }

  /** Uses the time in which `opa` compiles. A file that cannot be read fails its own test or case later. */
  async #readAhead(tests: { suite: Suite; test: Test }[]): Promise<void> {
    for (const { suite, test } of tests) {
      const paths = [test.constraint, ...test.cases.flatMap(({ object, inventory }) => [object, ...inventory])];
      await Promise.allSettled(paths.map((path) => this.#read(suite, path, 'path')));
    }
    await loadScopes();
  }

  #give(template: JsonObject): void {
    const { name } = idOf(template);
    if (this.#templates.get(name) === template) return;
    // Otherwise a broken template would leave the earlier one of that name in force.
    if (this.#templates.has(name)) this.#client.removeTemplate(name);
    this.#templates.set(name, template);
    this.#client.upsertTemplate(withChosenEngines(template, this.#options));
  }

  #templateOf(suite: Suite, test: Test): Promise<Manifest> {
    return this.#first(suite, test.template, 'template', (object) => hasKind(object, ConstraintTemplate));
  }

  async #first(suite: Suite, path: string, field: string, fits: (object: JsonObject) => boolean): Promise<Manifest> {
    const [first, second] = (await this.#read(suite, path, field)).filter(({ object }) => fits(object));
    if (second) this.#notes.warn(`Only the first ${field} in ${second.origin} is used.`);
    return first ?? fail(`${path} has no ${field}.`);
  }

  async #read(suite: Suite, path: string, field: string): Promise<Manifest[]> {
    if (!path) fail(`The field ${field} is missing.`);
    if (isAbsolute(path)) fail(`${path} must be relative to the Suite.`);
    const file = join(dirname(suite.path), path).replace(/^-$/, './-');
    const manifests = this.#files.get(file) ?? readManifests([file]);
    this.#files.set(file, manifests);
    return manifests;
  }
}
