/** A field that a policy may look at. An undefined step is computed, and so may be any key. */
export interface Read {
  path: readonly (string | undefined)[];
  /** False if only the field's presence counts, and not what is within it. */
  isWhole: boolean;
}

/** Something that admission saw and history lacks. */
export interface Unknown {
  /** Such as `the user`. It completes "it reads". */
  what: string;
  affects(read: Read): boolean;
}

/** The field at the path, and all within it. */
export function unknownAt(path: Read['path'], what: string): Unknown {
  const agrees = (step: string | undefined, at: number): boolean =>
    step === undefined || path[at] === undefined || step === path[at];
  return { what, affects: (read) => (read.isWhole || read.path.length >= path.length) && read.path.every(agrees) };
}

/** The read as seen from the field that is `depth` steps down. Undefined if it does not look that far. */
export function below({ path, isWhole }: Read, depth: number): Read | undefined {
  return isWhole || path.length >= depth ? { path: path.slice(depth), isWhole } : undefined;
}

export function unknownWithin(field: string, unknown: Unknown): Unknown {
  return {
    what: unknown.what,
    affects(read) {
      const inner = (read.path[0] ?? field) === field && below(read, 1);
      return inner ? unknown.affects(inner) : false;
    },
  };
}
