import { OUR_MANAGERS } from '../../engine/fields/managers.ts';
import { splitKey } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import { isSecretKind } from '../../shared/kube/redaction.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import type { Extent } from '../archive/archive.ts';
import { isControlPlane, managerOf } from '../why/actors.ts';
import { Causes } from '../why/causes.ts';
import { attribute, type Attribution } from '../why/writers.ts';
import type { RunWrites, Waker } from './run-writes.ts';
import type { Scan } from './scan.ts';
import type { Scanned } from './track.ts';

/** Where the causes of a version lead. */
export interface Origin {
  /** The change that it follows from, which may be itself. If several could account for it, this is the likeliest. */
  root: Scanned;
  /** A controller made the root by itself. */
  isAutomatic: boolean;
  /** Another change than the root could account for it too. */
  isShared: boolean;
  /** Why the root could not be put down to another change, if that was considered. */
  doubt?: string | undefined;
  /** A better cause than the root may lie in a namespace that the scan left out. */
  leadsElsewhere?: boolean | undefined;
}

function changesFinalizers({ changes }: Scanned): boolean {
  return changes.some(({ steps }) => steps[0] === 'metadata' && steps[1] === 'finalizers');
}

function firstOf([first, ...others]: Origin[]): Origin | undefined {
  const isShared = first && others.some((each) => each.root !== first.root || each.isShared);
  return isShared ? { ...first, isShared } : first;
}

/** Follows each version up to the change that began it, by the same rules as `why`. */
export class Origins {
  readonly #scan: Scan;
  readonly #extent: Extent;
  readonly #after: number;
  readonly #runs: RunWrites;
  readonly #causes: Causes<Scanned>;
  /** Undefined while a version is being followed, so that a circle ends. */
  readonly #known = new Map<Scanned, Origin | undefined>();
  /** By uid, and sequence or resource version. */
  #index: Map<string, Scanned> | undefined;

  /** The versions up to the sequence `after` only show what was there. */
  constructor(scan: Scan, extent: Extent, after: number, runs: RunWrites) {
    this.#scan = scan;
    this.#extent = extent;
    this.#after = after;
    this.#runs = runs;
    this.#causes = new Causes(scan.versions);
  }

  /** False for status writes, for writes that changed nothing, and for what a first list found. */
  isChange(version: Scanned): boolean {
    const { source, sequence, change, changes, missingBefore, managers, facts } = version;
    if (sequence <= this.#after || facts.role === 'binding') return false;
    if (facts.role === 'status') return changesFinalizers(version);
    if (missingBefore === 'listed' && !this.#scan.recording.at(source, sequence)?.wasWhole) return false;
    if (change !== 'modified' || changes.length > 0 || isSecretKind(version)) return true;
    const isOfStatus = managers.length > 0 && managers.every(({ name }) => facts.statusManagers.includes(name));
    return isProjected(this.#extent.sources[source] ?? {}) && !isOfStatus;
  }

  attributionOf(version: Scanned): Attribution {
    return attribute(version, this.#runs.writing(version.uid, version.resourceVersion), this.#extent);
  }

  /** The run that is proven to have written it. */
  runOf(version: Scanned): RunRecord | undefined {
    const runs = this.#runs.writing(version.uid, version.resourceVersion);
    return runs.length > 0 ? this.attributionOf(version).record : undefined;
  }

  /** Undefined if it leads to no change. Ask in the order of the log, so that long chains do not fill the stack. */
  of(version: Scanned): Origin | undefined {
    if (this.#known.has(version) || version.sequence <= this.#after) return this.#known.get(version);
    this.#known.set(version, undefined);
    const origin = this.#follow(version);
    this.#known.set(version, origin);
    return origin;
  }

  #follow(version: Scanned): Origin | undefined {
    const run = this.runOf(version);
    if (run) return this.#followRun(run, version);
    const { causes, standing, doubt } = this.#causes.accountFor(version);
    if (causes.length > 0) return this.#latestOf(causes.map((each) => each.version)) ?? this.#itself(version, true);
    const manager = managerOf(version);
    const isController = manager?.startsWith(OUR_MANAGERS) || isControlPlane({ user: version.user, manager });
    return this.#itself(version, standing !== undefined || isController, doubt);
  }

  #followRun(writer: RunRecord, version: Scanned): Origin | undefined {
    const wakers = writer.snapshot.log === this.#extent.end.log ? this.#runs.wakersOf(writer, version) : [];
    const [origins, echoes]: [Origin[], Origin[]] = [[], []];
    let leadsElsewhere = false;
    for (const { cause, run } of wakers) {
      const waker = this.#versionOf(cause);
      const { namespace } = this.#scan;
      if (origins.length === 0 && cause.sequence > this.#after && namespace !== undefined)
        leadsElsewhere ||= (splitKey(cause.key).namespace ?? namespace) !== namespace;
      const origin = waker && this.of(waker);
      if (!origin) continue;
      // As in `why`, the echo of a key's own write explains less than a change by another writer.
      const before = this.runOf(waker);
      const isEcho = [writer, run].some(
        ({ controller, key }) => before?.controller === controller && before.key === key,
      );
      (isEcho ? echoes : origins).push(origin);
    }
    const origin = firstOf(origins) ?? firstOf(echoes) ?? this.#itself(version, true);
    return origin && leadsElsewhere ? { ...origin, leadsElsewhere } : origin;
  }

  /** The scan may have the version from a fuller source than the one that woke the run. */
  #versionOf({ uid, sequence, resourceVersion }: Waker['cause']): Scanned | undefined {
    const index = (this.#index ??= new Map(
      this.#scan.versions.flatMap((each) => [
        [`${each.uid} at ${each.sequence}`, each],
        [`${each.uid} ${each.resourceVersion}`, each],
      ]),
    ));
    return index.get(`${uid} at ${sequence}`) ?? index.get(`${uid} ${resourceVersion}`);
  }

  #itself(root: Scanned, isAutomatic: boolean, doubt?: string): Origin | undefined {
    return this.isChange(root) ? { root, isAutomatic, isShared: false, doubt } : undefined;
  }

  /** Somebody's change comes before a controller's own. */
  #latestOf(causes: Scanned[]): Origin | undefined {
    const origins = causes.flatMap((cause) => this.of(cause) ?? []);
    return firstOf(
      origins.sort((a, b) => Number(a.isAutomatic) - Number(b.isAutomatic) || b.root.sequence - a.root.sequence),
    );
  }
}
