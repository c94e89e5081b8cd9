import { controllerOf, memoized, type Family, type Observed } from './family.ts';

const CONTROLLER_MANAGER = 'kube-controller-manager';
const SYSTEM_ACCOUNT = 'system:serviceaccount:kube-system:';
const COLLECTORS = [`${SYSTEM_ACCOUNT}generic-garbage-collector`, `${SYSTEM_ACCOUNT}namespace-controller`];
/** The field managers of programs that do what a person or a pipeline tells them to. */
const TOOLS = /^(kubectl|oc$|helm$|k9s$|curl$|Mozilla$|Terraform$|HashiCorp$|dashboard$|headlamp)/i;
const CONTROL_PLANE_MANAGERS = [CONTROLLER_MANAGER, 'kube-scheduler', 'kubelet'];
const CONTROL_PLANE_USERS =
  /^system:(kube-|node:|serviceaccount:kube-system:(.+-controller|.+-collector|horizontal-pod-autoscaler)$)/;

/** `unsure` means that the version has no name on it, or one that the controller shares with others. */
export type Verdict = 'yes' | 'no' | 'unsure';

/** Whether a user or a field manager is a part of Kubernetes, which acts only on what others asked for. */
export function isControlPlane({
  user,
  manager,
}: {
  user?: string | undefined;
  manager?: string | undefined;
}): boolean {
  return CONTROL_PLANE_USERS.test(user ?? '') || CONTROL_PLANE_MANAGERS.includes(manager ?? '');
}

export function managerOf({ managers }: Observed): string | undefined {
  return managers.length === 1 ? managers[0]?.name : undefined;
}

function isProgram(user: string): boolean {
  return user.startsWith('system:');
}

/** The names under which the controller of one owner writes. */
interface Identity {
  managers: Set<string>;
  users: Set<string>;
  /** The managers and users that also wrote the owner itself, so that they may be anyone's. */
  shared: Set<string | undefined>;
}

/** Tells the writes of controllers from those of people. */
export class Actors<T extends Observed> {
  readonly #family: Family<T>;
  /** Without a service account for each controller, all of them write as one user, whose name is the cluster's choice. */
  readonly #controlPlaneUsers = new Set([`system:${CONTROLLER_MANAGER}`]);

  constructor(family: Family<T>, versions: Iterable<T>) {
    this.#family = family;
    for (const version of versions) {
      const { user } = version;
      if (user && !user.startsWith(SYSTEM_ACCOUNT) && managerOf(version) === CONTROLLER_MANAGER)
        this.#controlPlaneUsers.add(user);
    }
  }

  /** Whether a write that is mostly a controller's, such as one to a status, was somebody's own doing. */
  isByHand(version: T): boolean {
    const { user, managers, facts } = version;
    if (managers.some(({ name }) => TOOLS.test(name))) return true;
    if (!user || isProgram(user) || this.#controlPlaneUsers.has(user)) return false;
    return !managers.some(({ name }) => facts.statusManagers.includes(name) || isControlPlane({ manager: name }));
  }

  /** Whether the garbage collector or the namespace controller wrote it. */
  isCollector({ user }: T): Verdict {
    if (!user || this.#controlPlaneUsers.has(user)) return 'unsure';
    return COLLECTORS.includes(user) ? 'yes' : 'no';
  }

  /** Whether the controller of that owner wrote it. */
  isControllerOf(owner: T, version: T): Verdict {
    const { managers, users, shared } = this.#identityOf(owner.uid);
    const { user } = version;
    const manager = managerOf(version);
    const ownAccount = `${SYSTEM_ACCOUNT}${owner.kind.toLowerCase().replace('daemonset', 'daemon-set')}-controller`;
    if (version.managers.some(({ name }) => !managers.has(name))) return 'no';
    if (user && !shared.has(user) && !this.#controlPlaneUsers.has(user)) {
      if (users.has(user) || user === ownAccount) return 'yes';
      return users.size === 0 && manager && isProgram(user) && !user.startsWith(SYSTEM_ACCOUNT) ? 'yes' : 'no';
    }
    if (user && !users.has(user) && !this.#controlPlaneUsers.has(user)) return 'no';
    return manager && !shared.has(manager) ? 'yes' : 'unsure';
  }

  readonly #identityOf = memoized((uid: string): Identity => {
    const own = this.#family.versionsOf(uid);
    const [first] = own;
    const managers = new Set(own.flatMap(({ facts }) => facts.statusManagers).filter((name) => !TOOLS.test(name)));
    const isOwn = (version: T): boolean => managerOf(version) === CONTROLLER_MANAGER;
    const shared = new Set(
      first?.change === 'created' && !isOwn(first) && !controllerOf(first) ? [managerOf(first), first.user] : [],
    );
    const creations = this.#family
      .dependentsOf(uid)
      .filter((each) => each.change === 'created' && controllerOf(each)?.uid === uid);
    // An operator may apply its dependents under one name and update the status under another, or have no status.
    if (!managers.has(CONTROLLER_MANAGER)) {
      for (const creation of creations) {
        const manager = managerOf(creation);
        const isPerson = creation.user !== undefined && !isProgram(creation.user) && managers.size > 0;
        if (manager && !TOOLS.test(manager) && !shared.has(manager) && !isPerson) managers.add(manager);
      }
    }
    const seen = creations.flatMap((each) => (each.user && managers.has(managerOf(each) ?? '') ? each.user : []));
    // A person's program may have the controller's field manager. The controller is the first to create a dependent.
    const users = new Set(seen.filter((user, at) => at === 0 || (isProgram(user) && !shared.has(user))));
    return { managers, users: users.size > 0 ? users : this.#reportersOf(own), shared };
  });

  /** Most dependents are older than history, and the controller's user then shows only in its owner's status. */
  #reportersOf(own: readonly T[]): Set<string> {
    const reports = own.filter((each) => each.facts.role === 'status' && !this.isByHand(each));
    const observing = reports.filter(
      (each) => each.facts.observedGeneration !== this.#family.previous(each)?.facts.observedGeneration,
    );
    const signed = (observing.length > 0 ? observing : reports).filter((each) =>
      each.facts.statusManagers.includes(managerOf(each) ?? ''),
    );
    return new Set(signed.flatMap(({ user }) => user ?? []));
  }
}
