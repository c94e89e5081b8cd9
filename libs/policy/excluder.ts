import type { ConfigSpec } from '../resources/config.ts';
import { groupKindOf, type StoredObject } from '../shared/kube/objects.ts';
import { compilePattern } from './patterns.ts';

export type ExcludableProcess = 'audit' | 'sync' | 'webhook' | 'mutation-webhook';

interface Exclusion {
  processes: string[];
  patterns: ((namespace: string) => boolean)[];
}

/** Which namespaces the Config keeps each process out of. */
export class ProcessExcluder {
  #exclusions: Exclusion[] = [];

  /** Takes the Config as the API server stores it, or undefined if there is none. Earlier entries are forgotten. */
  replace(config: object | undefined): void {
    const entries = (config as { spec?: ConfigSpec } | undefined)?.spec?.match ?? [];
    this.#exclusions = entries.map(({ processes, excludedNamespaces }) => ({
      processes: processes ?? [],
      patterns: (excludedNamespaces ?? []).map(compilePattern),
    }));
  }

  /** For a Namespace give its name, and for any other cluster-scoped object the empty string, which `*` fits. */
  excludes(process: ExcludableProcess, namespace: string): boolean {
    return this.#exclusions.some(
      ({ processes, patterns }) =>
        (processes.includes(process) || processes.includes('*')) && patterns.some((fits) => fits(namespace)),
    );
  }

  /** Whether an object of a synced kind belongs in the inventory. */
  syncs(object: StoredObject): boolean {
    const { name, namespace = '', deletionTimestamp } = object.metadata;
    // The objects in a terminating Namespace are still reviewed, as their finalizers come off.
    if (groupKindOf(object) === 'Namespace') return !this.excludes('sync', name);
    return !deletionTimestamp && !this.excludes('sync', namespace);
  }
}
