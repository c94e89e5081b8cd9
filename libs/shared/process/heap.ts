import { getHeapStatistics } from 'node:v8';

/** The most that this process may hold. Node takes it from `--max-old-space-size`, or else from the container's limit. */
export const HEAP_BYTES: number = getHeapStatistics().heap_size_limit;
