import { open, readdir, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { UserError } from '../../shared/process/errors.ts';
import { fileProblem, readAt } from '../bundle/files.ts';
import { SEAL_BYTES, versionIn } from '../bundle/format.ts';

/** What an export writes until it is whole. */
const PARTIAL = /\.[\da-f]{8}\.partial$/;
const NAMED_AS_BUNDLE = /\.tidelog(\.gz)?$/;

/** A file that is named as a bundle or cannot be read counts, so that it is refused and not passed over. */
async function mayBeBundle(path: string): Promise<boolean> {
  if (NAMED_AS_BUNDLE.test(path)) return true;
  try {
    if (!(await stat(path)).isFile()) return false;
    const file = await open(path);
    return versionIn(await readAt(file, 0, SEAL_BYTES).finally(() => file.close())) !== undefined;
  } catch {
    return true;
  }
}

async function bundlesIn(folder: string, pattern: string, typed: string): Promise<string[]> {
  const escaped = pattern.replace(/[\\^$.+()[\]{}|]/g, '\\$&');
  const wanted = new RegExp(`^${escaped.replace(/\*+/g, '.*').replaceAll('?', '.')}$`, 's');
  const names = await readdir(folder).catch((error: unknown) => {
    throw new UserError(`Cannot read the bundles ${typed}: ${fileProblem(error)}.`);
  });
  const paths: string[] = [];
  for (const name of names.sort()) {
    if (name.startsWith('.') || PARTIAL.test(name) || !wanted.test(name)) continue;
    if (await mayBeBundle(join(folder, name))) paths.push(join(folder, name));
  }
  if (paths.length === 0) throw new UserError(`There is no bundle in ${typed}.`);
  return paths;
}

/** The files that were named, with each folder and each name that has `*` or `?` replaced by its bundles. */
export async function bundlePaths(typed: readonly string[]): Promise<string[]> {
  const paths: string[] = [];
  for (const path of typed) {
    const found = await stat(path).catch(() => undefined);
    if (found?.isDirectory()) paths.push(...(await bundlesIn(path, '*', path)));
    else if (!found && /[*?]/.test(basename(path)))
      paths.push(...(await bundlesIn(dirname(path), basename(path), path)));
    else if (typed.length === 1 || !PARTIAL.test(path)) paths.push(path);
  }
  return [...new Map(paths.map((path) => [resolve(path), path])).values()];
}
