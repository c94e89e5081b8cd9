import { keyOf } from '../../shared/kube/objects.ts';
import type { Archive, RecordedRequest } from '../archive/archive.ts';
import { namesKind } from '../archive/kind-names.ts';
import { formatTime } from '../archive/points.ts';
import type { Filters } from './analysis.ts';

const MAX_DENIALS = 3;

function describeDenial(request: RecordedRequest, count: number): string {
  const { timeMs, user, authenticated, operation, object, deniedBy = [] } = request;
  const whose = user ? ` of ${user.username}${authenticated ? '' : ' (not authenticated)'}` : '';
  const asked = `${operation.toLowerCase()} ${object.kind} ${keyOf(object)}`;
  const like = count > 1 ? `, the last of ${count.toLocaleString('en')} like it` : '';
  return `${deniedBy.join(', ') || 'Tidelog'} denied a request${whose} to ${asked} at ${formatTime(timeMs)}${like}.`;
}

/** Sentences on the latest requests that Tidelog's own webhook denied. They left no version, but somebody meant them. */
export async function notesOnDenials(
  archive: Archive,
  span: { sinceMs: number; untilMs: number | undefined },
  { namespace, kind, user }: Filters,
): Promise<string[]> {
  /** By user, constraints and kind, since a controller that is denied keeps trying under new names. Oldest first. */
  const alike = new Map<string, { last: RecordedRequest; count: number }>();
  for await (const page of archive.requests?.({ ...span, namespace }) ?? []) {
    for (const request of page) {
      const { deniedBy, object, user: { username = '' } = {} } = request;
      if (!deniedBy || (kind !== undefined && !namesKind(kind, object))) continue;
      if (!username.toLowerCase().includes(user?.toLowerCase() ?? '')) continue;
      const likeness = JSON.stringify([username, deniedBy, request.operation, object.kind, object.namespace]);
      const count = (alike.get(likeness)?.count ?? 0) + 1;
      alike.delete(likeness);
      alike.set(likeness, { last: request, count });
    }
  }
  const groups = [...alike.values()];
  const earlier = groups.slice(0, -MAX_DENIALS).reduce((sum, { count }) => sum + count, 0);
  return [
    ...groups.slice(-MAX_DENIALS).map(({ last, count }) => describeDenial(last, count)),
    ...(earlier > 0 ? [`Other requests that Tidelog denied in this range: ${earlier.toLocaleString('en')}.`] : []),
  ];
}
