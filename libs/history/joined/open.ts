import type { Archive } from '../archive/archive.ts';
import { Bundle } from '../bundle/reader.ts';
import { erasuresIn } from './erasures.ts';
import { JoinedBundles } from './joined-bundles.ts';
import { partsOf } from './parts.ts';
import { bundlePaths } from './paths.ts';

export interface OpenArchive extends Archive {
  close(): Promise<void>;
}

/** Opens files, folders and patterns, in any order, as one history. */
export async function openBundles(typed: readonly string[]): Promise<OpenArchive> {
  const bundles: Bundle[] = [];
  try {
    for (const path of await bundlePaths(typed)) bundles.push(await Bundle.open(path));
    if (bundles.length === 1 && bundles[0]) return bundles[0];
    const parts = await partsOf(bundles);
    return new JoinedBundles(parts, await erasuresIn(parts));
  } catch (error) {
    await Promise.all(bundles.map((bundle) => bundle.close()));
    throw error;
  }
}
