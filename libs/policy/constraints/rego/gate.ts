import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { KindName } from '../../../shared/kube/objects.ts';
import { fieldOf, type Json } from '../../../shared/json/values.ts';
import type { CodeProblem } from '../engine.ts';
import { capabilitiesWithout, Compiler, Refusal } from './compiler.ts';
import { fileOf, locationOf, renameModule } from './rename.ts';
import { checkModule, type Findings, type Permissions } from './rules.ts';

/** Modules that have passed the gate. Nothing else makes one, and the server takes nothing else. */
export interface RegoCode {
  /** A hash of the source, and its name under `data.templates`. */
  readonly id: string;
  readonly files: Readonly<Record<string, string>>;
  readonly readsInventory: boolean;
  /** A field that is missing may have any value. */
  readonly inventoryReads: readonly Partial<KindName>[];
  readonly callsProviders: boolean;
}

type Admission = RegoCode | { problems: CodeProblem[] };

/** Takes the `source` of a `code` entry. Rejects only if `opa` cannot be run. */
export type Admit = (source: Json) => Promise<Admission>;

interface Session {
  compiler: Compiler;
  /** By version and source, what the rules found in a lib, or undefined if that is not known to be acceptable. */
  libs: Map<string, Promise<Findings | undefined>>;
}

/** The JSON Schema built-ins follow a `$ref` to any URL or file. */
const NEVER_AVAILABLE = ['http.send', 'net.lookup_ip_addr', 'opa.runtime', 'json.match_schema', 'json.verify_schema'];
const MAX_LIBS = 100;
const MAX_REMEMBERED = 256;

/**
 * Decides which Rego may reach the server, which has every built-in and every template's rules. A template is renamed,
 * and then that text is parsed, held to the rules, and compiled without the built-ins that it may not use.
 */
export class Gate {
  readonly #opa: () => Promise<string>;
  readonly #permissions: Permissions;
  /** By id, so that a template which the webhook has checked is not compiled again to load it. */
  readonly #outcomes = new LRUCache<string, Promise<Admission>>({ max: MAX_REMEMBERED });
  #capabilities: Promise<string> | undefined;

  constructor(opa: () => Promise<string>, permissions: Permissions) {
    this.#opa = opa;
    this.#permissions = { ...permissions, disabled: [...NEVER_AVAILABLE, ...permissions.disabled] };
  }

  /** Templates that `use` admits at the same time share processes, and wait for no others. It must await them all. */
  async session<T>(signal: AbortSignal, use: (admit: Admit) => Promise<T>): Promise<T> {
    const capabilities = async (): Promise<string> =>
      (this.#capabilities ??= this.#opa().then((opa) => capabilitiesWithout(opa, this.#permissions.disabled)));
    const session: Session = { compiler: new Compiler({ opa: this.#opa, capabilities, signal }), libs: new Map() };
    try {
      return await use((source) => this.#admit(source, session));
    } finally {
      await session.compiler.close();
    }
  }

  async #admit(source: Json, session: Session): Promise<Admission> {
    const [main, libs] = [fieldOf(source, 'rego'), fieldOf(source, 'libs') ?? []];
    if (typeof main !== 'string' || main.trim() === '') return { problems: [{ message: 'rego must be Rego text' }] };
    if (!Array.isArray(libs) || libs.length > MAX_LIBS || !libs.every((lib) => typeof lib === 'string')) {
      return { problems: [{ message: `libs must be a list of at most ${MAX_LIBS} Rego texts` }] };
    }
    const isV1 = fieldOf(source, 'version') === 'v1';
    const id = `t${createHash('sha256')
      .update(JSON.stringify([isV1, main, libs]))
      .digest('hex')
      .slice(0, 32)}`;
    const outcome = this.#outcomes.get(id) ?? this.#examine(id, [main, ...libs], isV1, session);
    this.#outcomes.set(id, outcome);
    try {
      return await outcome;
    } catch (error) {
      if (error instanceof Refusal) return { problems: error.problems };
      this.#outcomes.delete(id);
      this.#capabilities = undefined;
      throw error;
    }
  }

  async #examine(id: string, sources: string[], isV1: boolean, { compiler, libs }: Session): Promise<RegoCode> {
    const { externalData } = this.#permissions;
    const files = Object.fromEntries(
      sources.map((source, index) => [
        fileOf(id, index),
        renameModule(source, { id, isMain: index === 0, isV1, externalData }),
      ]),
    );
    await compiler.write(files);
    const inventoryReads: Partial<KindName>[] = [];
    let callsProviders = false;
    for (const [index, source] of sources.entries()) {
      // The copies of a lib differ only in the id, which the lib cannot spell out, since it is a hash of the lib too.
      const key = `${isV1} ${source}`;
      const earlier = index > 0 ? libs.get(key) : undefined;
      const own = (): Promise<Findings> => this.#holdToRules(id, index, compiler);
      const finding = earlier ? earlier.then((known) => known ?? own()) : own();
      if (index > 0 && !earlier)
        libs.set(
          key,
          finding.catch(() => undefined),
        );
      const findings = await finding;
      inventoryReads.push(...findings.inventoryReads);
      callsProviders ||= findings.callsProviders;
    }
    await compiler.check(Object.keys(files));
    return { id, files, readsInventory: inventoryReads.length > 0, inventoryReads, callsProviders };
  }

  async #holdToRules(id: string, index: number, compiler: Compiler): Promise<Findings> {
    const file = fileOf(id, index);
    const look = async (hasLocations: boolean): Promise<Findings> =>
      checkModule(await compiler.parse(file, hasLocations), id, index === 0, this.#permissions);
    const findings = await look(false);
    if (findings.problems.length === 0) return findings;
    const { problems } = await look(true);
    throw new Refusal(problems.map(({ message, row }) => ({ message, location: locationOf(file, row) })));
  }
}
