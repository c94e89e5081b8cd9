import { describe, expect, test } from 'vitest';
import { contentOf } from '../../../libs/engine/fields/content.ts';
import { changesAt } from '../../../libs/engine/fields/field-path.ts';
import { factsOf } from '../../../libs/history/archive/facts.ts';
import { Causes } from '../../../libs/history/why/causes.ts';
import { excerpts } from '../../../libs/history/why/excerpts.ts';
import type { Observed } from '../../../libs/history/why/family.ts';
import type { StoredObject } from '../../../libs/shared/kube/objects.ts';

// Races and silences that real controllers cannot be made to show on demand. The incident test has the ordinary cases.

interface By {
  /** The field manager. A deletion has none. */
  as?: string;
  user?: string;
  /** Seconds since the write before. */
  wait?: number;
}

const KCM = { as: 'kube-controller-manager' };
const OPERATOR = { as: 'manager' };
const KUBECTL = { as: 'kubectl-edit' };

type Stored = StoredObject & { spec: object; status?: object };

/** Objects go by `Kind/name`. */
class Story {
  readonly versions: Observed[] = [];
  readonly #objects = new Map<string, Stored | undefined>();
  #timeMs = 0;

  create(id: string, by: By, spec: object = {}, owner?: string) {
    const [kind, name] = id.split('/');
    const ownerReferences = this.#referencesTo(owner);
    const metadata = { name, uid: `${id} ${this.versions.length}`, generation: 1, ownerReferences };
    return this.#write(id, by, { apiVersion: 'v1', kind, metadata, spec });
  }

  edit(id: string, by: By, spec: object) {
    const old = this.#objects.get(id);
    const metadata = { ...old.metadata, generation: old.metadata.generation + 1 };
    return this.#write(id, by, { ...old, metadata, spec: { ...old.spec, ...spec } });
  }

  /** The controller reports the present generation as observed. */
  observe(id: string, by: By, status: object = {}) {
    const old = this.#objects.get(id);
    const metadata = { ...old.metadata, managedFields: [{ manager: by.as, subresource: 'status' }] };
    return this.#write(id, by, { ...old, metadata, status: { observedGeneration: metadata.generation, ...status } });
  }

  label(id: string, by: By, labels: object) {
    const old = this.#objects.get(id);
    return this.#write(id, by, { ...old, metadata: { ...old.metadata, labels } });
  }

  /** Without an owner, it is released. */
  adopt(id: string, by: By, owner?: string) {
    const old = this.#objects.get(id);
    return this.#write(id, by, { ...old, metadata: { ...old.metadata, ownerReferences: this.#referencesTo(owner) } });
  }

  delete(id: string, by: By = {}) {
    return this.#write(id, by, undefined);
  }

  account(version: Observed) {
    return new Causes(this.versions).accountFor(version);
  }

  causes(version: Observed) {
    return this.account(version).causes.map(({ version: cause, relation }) => [relation, cause]);
  }

  #referencesTo(owner: string | undefined) {
    const held = owner && this.#objects.get(owner);
    return held ? [{ kind: held.kind, ...held.metadata, controller: true }] : [];
  }

  #write(id: string, { as, user, wait = 0.01 }: By, object: Stored | undefined) {
    const previous = this.#objects.get(id);
    const { kind, metadata } = object ?? previous;
    const changes = object ? changesAt(contentOf(previous), contentOf(object), []) : [];
    const sequence = this.versions.length + 1;
    const version: Observed = {
      apiVersion: 'v1',
      kind,
      key: kind === 'Namespace' ? metadata.name : `shop/${metadata.name}`,
      uid: metadata.uid,
      sequence,
      resourceVersion: String(sequence),
      time: new Date((this.#timeMs += wait * 1000)).toISOString(),
      change: object ? (previous ? 'modified' : 'created') : 'deleted',
      changes,
      missingBefore: undefined,
      managers: as ? [{ name: as, operation: 'Update', time: undefined }] : [],
      owners: metadata.ownerReferences,
      facts: factsOf(previous, object, changes),
      user,
    };
    this.#objects.set(id, object);
    this.versions.push(version);
    return version;
  }
}

describe('an owner with replicas', () => {
  function withPods() {
    const story = new Story();
    story.create('ReplicaSet/web', KUBECTL, { replicas: 3 });
    for (const name of ['a', 'b', 'c']) story.create(`Pod/${name}`, KCM, {}, 'ReplicaSet/web');
    story.observe('ReplicaSet/web', KCM);
    return story;
  }

  test('shows both a scaling and a deletion that left it short', () => {
    const story = withPods();
    const scaled = story.edit('ReplicaSet/web', KUBECTL, { replicas: 4 });
    const deleted = story.delete('Pod/a');
    for (const name of ['d', 'e']) {
      expect(story.causes(story.create(`Pod/${name}`, KCM, {}, 'ReplicaSet/web'))).toEqual([
        ['replacement', deleted],
        ['owner', scaled],
      ]);
    }
  });

  test('accounts for as many deletions as it had Pods too many', () => {
    const story = withPods();
    const scaled = story.edit('ReplicaSet/web', KUBECTL, { replicas: 2 });
    const trimmed = story.delete('Pod/a');
    story.observe('ReplicaSet/web', KCM);
    const manual = story.delete('Pod/b');
    expect(story.causes(trimmed)).toEqual([['owner', scaled]]);
    expect(story.account(manual)).toEqual({ causes: [], doubt: expect.stringContaining('no replica too many') });
  });

  test('cannot tell which of two deletions was for the scaling, unless the witness can', () => {
    const controller = { user: 'system:serviceaccount:kube-system:replicaset-controller' };
    for (const [first, second] of [
      [{}, {}],
      [{ user: 'ann' }, controller],
    ]) {
      const story = withPods();
      const scaled = story.edit('ReplicaSet/web', KUBECTL, { replicas: 2 });
      const deletions = [story.delete('Pod/a', first), story.delete('Pod/b', second)];
      story.observe('ReplicaSet/web', KCM);
      expect(deletions.map((each) => story.causes(each))).toEqual([
        [],
        second === controller ? [['owner', scaled]] : [],
      ]);
    }
  });

  test('is not blamed for a deletion while its controller is down', () => {
    const story = withPods();
    story.edit('ReplicaSet/web', KUBECTL, { replicas: 2 });
    expect(story.causes(story.delete('Pod/a', { wait: 5 }))).toEqual([]);
  });

  test('releases and adopts a Pod for whoever relabelled it, and then has one too many', () => {
    const story = withPods();
    const away = story.label('Pod/a', KUBECTL, { app: 'debug' });
    expect(story.causes(story.adopt('Pod/a', KCM))).toEqual([['correction', away]]);
    story.create('Pod/d', KCM, {}, 'ReplicaSet/web');
    const back = story.label('Pod/a', { ...KUBECTL, wait: 60 }, { app: 'web' });
    const adopted = story.adopt('Pod/a', KCM, 'ReplicaSet/web');
    expect(story.causes(adopted)).toEqual([['correction', back]]);
    expect(story.causes(story.delete('Pod/d'))).toEqual([['correction', adopted]]);
  });

  test('that is new adopts an orphan for its own author, and not for whoever orphaned it', () => {
    const story = withPods();
    story.delete('ReplicaSet/web');
    story.adopt('Pod/a', {});
    const created = story.create('ReplicaSet/web', KUBECTL, { replicas: 1 });
    const adopted = story.adopt('Pod/a', KCM, 'ReplicaSet/web');
    story.observe('ReplicaSet/web', KCM);
    expect(story.causes(adopted)).toEqual([['owner', created]]);
  });

  test('goes by resource versions where the log has two kinds out of order', () => {
    const story = withPods();
    const scaled = story.edit('ReplicaSet/web', KUBECTL, { replicas: 4 });
    const created = story.create('Pod/d', KCM, {}, 'ReplicaSet/web');
    [scaled.sequence, created.sequence] = [created.sequence, scaled.sequence];
    expect(story.causes(created)).toEqual([['owner', scaled]]);
  });
});

describe('a custom owner', () => {
  const ACCOUNT = { ...OPERATOR, user: 'system:serviceaccount:db:operator' };

  function withChild(operator: By = OPERATOR, author: By = KUBECTL) {
    const story = new Story();
    story.create('Database/db', author, { size: 1, zone: 'a' });
    story.create('Volume/db', operator, { bytes: 1024 }, 'Database/db');
    story.observe('Database/db', operator);
    return story;
  }

  test('accounts for a write with the generations that it had not observed', () => {
    const story = withChild();
    const edits = [story.edit('Database/db', KUBECTL, { size: 2 }), story.edit('Database/db', KUBECTL, { zone: 'b' })];
    expect(story.causes(story.edit('Volume/db', { ...OPERATOR, wait: 3600 }, { bytes: 2048 }))).toEqual([
      ['owner', edits[1]],
      ['owner', edits[0]],
    ]);
    expect(story.causes(story.edit('Volume/db', OPERATOR, { zone: 'b' }))).toEqual([['owner', edits[1]]]);
  });

  test('does not blame an observed change for what its controller does later', () => {
    const story = withChild();
    expect(story.account(story.edit('Volume/db', OPERATOR, { bytes: 1 }))).toMatchObject({
      causes: [],
      standing: { relation: 'upkeep', version: story.versions[0] },
    });
  });

  test.each([
    ['another field manager', KUBECTL],
    ["the controller's field manager and another user", { ...OPERATOR, user: 'ann' }],
    [
      "the controller's field manager and another service account",
      { ...OPERATOR, user: 'system:serviceaccount:ci:ci' },
    ],
  ])('is never blamed for an edit with %s, but the edit is for its undoing', (_, by) => {
    const story = withChild(ACCOUNT);
    const edit = story.edit('Volume/db', by, { bytes: 1 });
    expect(story.causes(story.edit('Volume/db', ACCOUNT, { bytes: 1024 }))).toEqual([['correction', edit]]);
    story.edit('Database/db', KUBECTL, { size: 2 });
    expect(story.account(edit)).toEqual({ causes: [] });
    expect(story.account(story.edit('Volume/db', by, { bytes: 2048 }))).toEqual({ causes: [] });
  });

  test("undoes an edit although another's came between, and not one of a field with a like name", () => {
    const story = withChild(ACCOUNT);
    const edit = story.edit('Volume/db', KUBECTL, { bytes: 1 });
    story.edit('Volume/db', { ...OPERATOR, user: 'system:serviceaccount:db:backup' }, { bytesSaved: 1 });
    expect(story.causes(story.edit('Volume/db', ACCOUNT, { bytes: 1024 }))).toEqual([['correction', edit]]);
  });

  test('knows its controller by its status, if its dependents are older than history', () => {
    const story = new Story();
    story.create('Database/db', KUBECTL, { size: 1 });
    story.create('Volume/db', OPERATOR, { bytes: 1024 }, 'Database/db').change = 'found';
    story.observe('Database/db', ACCOUNT);
    const edit = story.edit('Database/db', KUBECTL, { size: 0 });
    const backup = story.edit('Volume/db', { ...OPERATOR, user: 'system:serviceaccount:db:backup' }, { saved: 1 });
    const deleted = story.delete('Volume/db', { user: ACCOUNT.user });
    expect([story.causes(backup), story.causes(deleted)]).toEqual([[], [['owner', edit]]]);
  });

  test('cannot tell its controller from an author with the same field manager', () => {
    const story = withChild(OPERATOR, OPERATOR);
    story.edit('Database/db', OPERATOR, { size: 2 });
    expect(story.account(story.edit('Volume/db', OPERATOR, { bytes: 2048 }))).toEqual({
      causes: [],
      doubt: expect.stringContaining('others write as manager too'),
    });
  });

  test('accounts for a deletion during a pass, unless the dependent is made again', () => {
    const story = withChild();
    const edit = story.edit('Database/db', KUBECTL, { size: 0 });
    const deleted = story.delete('Volume/db');
    story.observe('Database/db', OPERATOR);
    expect(story.causes(deleted)).toEqual([['owner', edit]]);
    const again = story.create('Volume/db', OPERATOR, {}, 'Database/db');
    expect([story.causes(deleted), story.causes(again)]).toEqual([[], [['replacement', deleted]]]);
  });

  test('that is deleted accounts for its garbage, but not for what a person deletes or what outlives it', () => {
    const causesOf = (by: By) => {
      const story = withChild();
      story.delete('Database/db');
      return story.account(story.delete('Volume/db', by)).causes.map(({ relation }) => relation);
    };
    const collector = { user: 'system:serviceaccount:kube-system:generic-garbage-collector', wait: 3600 };
    expect([{}, collector, { user: 'ann' }, { wait: 3600 }].map(causesOf)).toEqual([
      ['collection'],
      ['collection'],
      [],
      [],
    ]);
  });
});

describe('a rollout that has halted', () => {
  function halted(isPaused: boolean) {
    const story = new Story();
    story.create('Deployment/web', KUBECTL, { replicas: 1, strategy: {}, template: { image: 1 } });
    story.create('ReplicaSet/old', KCM, { replicas: 1 }, 'Deployment/web');
    story.observe('Deployment/web', KCM, { replicas: 1, updatedReplicas: 1 });
    if (isPaused) story.edit('Deployment/web', KUBECTL, { paused: true });
    const rollout = story.edit('Deployment/web', KUBECTL, { template: { image: 2 } });
    story.observe('Deployment/web', KCM, { replicas: 1 });
    const next = (spec: object) => story.edit('Deployment/web', { ...KUBECTL, wait: 600 }, spec);
    const causes = () => story.causes(story.create('ReplicaSet/new', KCM, { replicas: 1 }, 'Deployment/web'));
    return { rollout, next, causes };
  }

  test('goes on for both who changed the template and who resumed it, but not for who paused it', () => {
    const { rollout, next, causes } = halted(true);
    const resumed = next({ paused: false });
    expect(causes()).toEqual([
      ['owner', resumed],
      ['owner', rollout],
    ]);
  });

  test.each([{ replicas: 2 }, { template: { image: 3 } }])('does not compete with %j', (spec) => {
    const { next, causes } = halted(false);
    const change = next(spec);
    expect(causes()).toEqual([['owner', change]]);
  });
});

test('a schedule accounts for a Job even just after an edit, but not for one that a person made from it', () => {
  const story = new Story();
  story.create('CronJob/report', KUBECTL, { schedule: '@hourly' });
  const edit = story.edit('CronJob/report', KUBECTL, { suspend: false });
  expect(story.account(story.create('Job/report-1', KCM, {}, 'CronJob/report'))).toMatchObject({
    causes: [],
    standing: { relation: 'schedule', version: edit },
  });
  expect(story.account(story.create('Job/now', { as: 'kubectl-create' }, {}, 'CronJob/report'))).toEqual({
    causes: [],
  });
});

test('a late status is not put down to the last change', () => {
  const story = new Story();
  const created = story.create('Pod/a', KUBECTL);
  expect(story.causes(story.observe('Pod/a', { as: 'kubelet' }))).toEqual([['report', created]]);
  expect(story.account(story.observe('Pod/a', { as: 'kubelet', wait: 600 }, { phase: 'Unknown' }))).toMatchObject({
    causes: [],
    standing: { relation: 'upkeep', version: created },
  });
});

test.each([40, 120])('excerpts of %i characters show where two long values differ', (width) => {
  const [before, after] = ['old', 'new'].map((word) => `${'a'.repeat(500)}${word}${'z'.repeat(500)}`);
  expect(excerpts(before, after, width)).toEqual([expect.stringMatching(/^…a+old/), expect.stringMatching(/^…a+new/)]);
});
