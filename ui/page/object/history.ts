import type { UseQueryResult } from '@tanstack/react-query';
import { useState } from 'react';
import type { ObjectActivity, VersionList } from '../../server/objects.ts';
import { useAnswer, useConnection } from '../api.ts';

const POLL_MS = 2000;
/** The witness answers before it records, so a version's user may be stored a little after it. */
const SETTLED_AFTER_MS = 5000;

interface History {
  activity: UseQueryResult<ObjectActivity>;
  history: UseQueryResult<VersionList>;
}

/** Polls the object's activity, which is cheap, and reads its versions again when they or their writers may be new. */
export function useHistory(kind: string, key: string, at: string | undefined): History {
  const { isLive, span } = useConnection();
  const activity = useAnswer('activity', { kind, key }, { everyMs: POLL_MS, keepsLast: true });
  // Of the sources that have the object, the one that the link came from is kept while the user steps through it.
  const [firstAt] = useState(at);
  const [revision, setRevision] = useState<string>();
  const options = { keepsLast: true, isWanted: revision !== undefined, revision };
  const history = useAnswer('versions', { kind, key, at: firstAt }, options);
  // A read is never cut short, or a busy object would not load.
  if (activity.data && !history.isFetching) {
    const { lastSequence, lastTimeMs, runs, runCount } = activity.data;
    const isSettled = !isLive || span.toMs - lastTimeMs > SETTLED_AFTER_MS;
    // A run's record comes after its write, and proves its writer.
    const latest = `${lastSequence} ${runs[0]?.id} ${runCount} ${isSettled}`;
    if (latest !== revision) setRevision(latest);
  }
  return { activity, history };
}
