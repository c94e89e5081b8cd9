import type { Read } from './paths.ts';

/** A node of what `opa parse` prints. */
interface Term {
  type?: string;
  value?: unknown;
}

interface Rule {
  head: { ref?: Term[]; args?: Term[]; key?: Term; value?: Term };
  body?: unknown;
  else?: Rule;
}

export interface RegoModule {
  package: { path: Term[] };
  imports?: { path: Term; alias?: string }[];
  rules?: Rule[];
}

type Path = Read['path'];

interface Scope {
  id: string;
  module: RegoModule;
  /** The variables that the rule has mentioned so far. `=` binds a new one, and compares any other. */
  seen: Set<string>;
}

const MAX_DEPTH = 16;
const MAX_ALIASES = 256;
const CHANGING_BUILT_INS = ['time.now_ns', 'rand.intn', 'uuid.rfc4122'];

const termsOf = (term: Term): Term[] => (term.type === 'ref' ? (term.value as Term[]) : [term]);
const wordsOf = (terms: Term[] = []): string[] => terms.map(({ value }) => String(value));
const stepOf = ({ type, value }: Term): string | undefined => (type === 'string' ? String(value) : undefined);
const branchesOf = (rule: Rule | undefined): Rule[] => (rule ? [rule, ...branchesOf(rule.else)] : []);

/**
 * Follows `input` and `data` through variables, arguments and `object.get`, so that handing the review to a function
 * reads only what that function does. Any other use of a value reads all of it, so there are never too few reads.
 */
class Analysis {
  readonly reads = new Map<string, Read>();
  isChanging = false;
  readonly #rules: { rule: Rule; id: string; module: RegoModule }[];
  /** By full name. */
  readonly #functions = new Map<string, { id: string; args: Term[] }[]>();
  /** The main module's rules that only name a value. No other module can refer to them. */
  readonly #constants = new Set<string>();
  readonly #main: RegoModule | undefined;
  readonly #aliases = new Map<string, Map<string, Path>>();
  #hasGrown = true;

  constructor(modules: RegoModule[]) {
    this.#main = modules[0];
    this.#rules = modules.flatMap((module, at) =>
      (module.rules ?? []).map((rule, index) => ({ rule, id: `${at}.${index}`, module })),
    );
    for (const { rule, id, module } of this.#rules) {
      const { ref, args, key } = rule.head;
      const name = wordsOf([...module.package.path, ...(ref ?? [])]).join('.');
      if (args?.length) this.#functions.set(name, [...(this.#functions.get(name) ?? []), { id, args }]);
      else if (module === this.#main && ref?.length === 1 && !key) this.#constants.add(wordsOf(ref).join());
    }
    this.#constants.delete('violation');
    while (this.#hasGrown) {
      this.#hasGrown = false;
      for (const { rule, id, module } of this.#rules) this.#rule(rule, id, module);
    }
  }

  #rule(rule: Rule, id: string, module: RegoModule): void {
    const names = (module.rules ?? []).flatMap(({ head }) => wordsOf(head.ref?.slice(0, 1)));
    const imported = (module.imports ?? []).map(({ path, alias }) => alias ?? wordsOf(termsOf(path)).at(-1) ?? '');
    const [name = ''] = wordsOf(rule.head.ref);
    const isConstant = module === this.#main && this.#constants.has(name) && rule.head.ref?.length === 1;
    for (const { head, body } of branchesOf(rule)) {
      const scope = { id, module, seen: new Set([...names, ...imported, 'input', 'data', ...wordsOf(head.args)]) };
      this.#walk([body, head.key, head.ref?.slice(1)], scope);
      if (isConstant && head.value) this.#bind(name, this.#pathsOf(head.value, scope));
      else this.#walk(head.value, scope);
    }
  }

  #note(paths: Path[], isWhole: boolean): Path[] {
    for (const path of paths) this.reads.set(JSON.stringify([path, isWhole]), { path, isWhole });
    return paths;
  }

  #bind(variable: string, paths: Path[]): void {
    const known = this.#aliases.get(variable) ?? new Map<string, Path>();
    this.#aliases.set(variable, known);
    for (const path of paths) {
      const key = JSON.stringify(path);
      if (known.has(key)) continue;
      if (path.length > MAX_DEPTH || known.size >= MAX_ALIASES) this.#note([path], true);
      else this.#hasGrown = Boolean(known.set(key, path));
    }
  }

  #walk(node: unknown, scope: Scope): void {
    if (typeof node !== 'object' || node === null) return;
    if ('type' in node) return void this.#note(this.#pathsOf(node as Term, scope), true);
    for (const [key, child] of Object.entries(node) as [string, unknown][]) {
      if (key !== 'terms') this.#walk(child, scope);
      else if (Array.isArray(child)) this.#call(child as Term[], scope);
      else if ((child as Term).type) this.#pathsOf(child as Term, scope);
      else this.#walk(child, scope);
    }
  }

  /** The fields that a term may stand for. Their presence is read. */
  #pathsOf(term: Term, scope: Scope): Path[] {
    if (term.type === 'call') return this.#call(term.value as Term[], scope);
    if (term.type === 'var') return this.#variable(String(term.value), scope);
    if (term.type !== 'ref') {
      this.#walk(term.value, scope);
      return [];
    }
    const [head = {}, ...steps] = termsOf(term);
    this.#walk(steps, scope);
    const paths = this.#pathsOf(head, scope).map((path) => [...path, ...steps.map(stepOf)]);
    return this.#note(paths, false);
  }

  #variable(name: string, { id, module, seen }: Scope): Path[] {
    if (name === 'input' || name === 'data') return [[name]];
    seen.add(name);
    const keys = [`${id} ${name}`, ...(module === this.#main ? [name] : [])];
    return keys.flatMap((key) => [...(this.#aliases.get(key)?.values() ?? [])]);
  }

  #call([operator = {}, ...args]: Term[], scope: Scope): Path[] {
    const words = wordsOf(termsOf(operator));
    const name = words.join('.');
    const [first = {}, second = {}] = args;
    this.isChanging ||= CHANGING_BUILT_INS.includes(name);
    if (name === 'assign' || name === 'eq') {
      const isNew = ({ type, value }: Term): boolean =>
        type === 'var' && (name === 'assign' || !scope.seen.has(String(value)));
      const [target, source] = name === 'assign' || isNew(first) ? [first, second] : [second, first];
      if (isNew(target)) {
        scope.seen.add(String(target.value));
        this.#bind(`${scope.id} ${String(target.value)}`, this.#pathsOf(source, scope));
        return [];
      }
    }
    if (name === 'object.get' && args.length === 3) {
      const keys = second.type === 'array' ? (second.value as Term[]) : [second];
      // A computed key may be a whole path, or an empty one.
      if (second.type === 'array' || second.type === 'string') {
        this.#walk(args.slice(1), scope);
        const paths = this.#pathsOf(first, scope).map((path) => [...path, ...keys.map(stepOf)]);
        return this.#note(paths, false);
      }
    }
    const definitions = this.#functions.get(this.#fullNameOf(words, scope.module));
    if (!definitions) this.#walk(args, scope);
    for (const [at, arg] of definitions ? args.entries() : []) {
      const paths = this.#pathsOf(arg, scope);
      for (const { id, args: parameters } of definitions ?? []) {
        const { type, value } = parameters[at] ?? {};
        const isPlain = type === 'var' && parameters.filter((each) => each.value === value).length === 1;
        if (isPlain) this.#bind(`${id} ${String(value)}`, paths);
        else this.#note(paths, true);
      }
    }
    return [];
  }

  #fullNameOf([first = '', ...rest]: string[], module: RegoModule): string {
    if (first === 'data') return [first, ...rest].join('.');
    const imported = module.imports?.find(({ path, alias }) => (alias ?? wordsOf(termsOf(path)).at(-1)) === first);
    const start = imported ? wordsOf(termsOf(imported.path)) : [...wordsOf(module.package.path), first];
    return [...start, ...rest].join('.');
  }
}

/** Paths begin with `input` or `data`. The main module comes first. `isChanging` means the clock or chance. */
export function readsOfRego(modules: RegoModule[]): { reads: Read[]; isChanging: boolean } {
  const { reads, isChanging } = new Analysis(modules);
  return { reads: [...reads.values()], isChanging };
}
