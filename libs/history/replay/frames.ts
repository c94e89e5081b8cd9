import { join, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import { PACKAGE_ROOT } from '../../shared/process/version.ts';

/** A frame has a path or, without a source map, a URL. */
const OUR_LIBRARIES = ['libs', 'dist/libs']
  .map((folder) => join(PACKAGE_ROOT, folder) + sep)
  .flatMap((path) => [path, pathToFileURL(path).href]);
const IN_A_FILE = /^(?!.*[ (]node:).*:\d+:\d+\)?$/;

/** The frame that an author looks for: the innermost in their own code, though the client or a package threw. */
export function thrownAt(stack: string | undefined): string | undefined {
  const frames = stack?.split('\n').map((frame) => frame.trim()) ?? [];
  const outside = frames.filter((frame) => IN_A_FILE.test(frame) && !OUR_LIBRARIES.some((own) => frame.includes(own)));
  const frame = outside.find((each) => !each.includes('node_modules')) ?? outside[0] ?? frames[0];
  return frame?.replace(process.cwd() + sep, '') || undefined;
}
