import { Feed, passes, type FeedFilter, type FeedItem } from '../../../libs/history/live/feed.ts';
import { namesKind, withoutAlias } from '../../../libs/history/archive/kind-names.ts';
import { controllerNames } from '../../../libs/history/live/status.ts';
import { groupKindOf, keyOf } from '../../../libs/shared/kube/objects.ts';
import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import { NewerFormatError } from '../../../libs/shared/records/format.ts';
import type { RunRecord } from '../../../libs/shared/records/results.ts';
import { describeSource, type Source } from '../../../libs/shared/records/sources.ts';
import { messageOf } from '../../../libs/shared/process/errors.ts';
import { sleep } from '../../../libs/shared/process/tasks.ts';
import { formatDuration } from '../../../libs/shared/process/units.ts';
import { CHANGE_STYLES, clockOf, describeActions, outcomeStyle } from '../../output/phrases.ts';
import { styled, type Span, type Terminal } from '../../output/terminal.ts';

export interface TailOptions extends FeedFilter {
  output: 'text' | 'json';
  since: number | undefined;
}

const RETRY_MS = 500;

function runSpans(run: RunRecord): Span[] {
  const { controller, key, worker, durationMs, outcome } = run;
  const did = describeActions(run);
  const style = outcomeStyle(outcome);
  return [
    'run    ',
    styled(style, outcome.result.padEnd(9)),
    styled('bold', `${controller} ${key}`),
    styled('dim', ` on ${worker} in ${formatDuration(durationMs)}`),
    did ? `: ${did}` : styled('dim', outcome.error ? '' : ': nothing to do'),
    styled(style, outcome.error ? `${did ? ';' : ':'} ${outcome.error}` : ''),
  ];
}

function spansOf(item: FeedItem): Span[] {
  switch (item.type) {
    case 'event': {
      const version = styled('dim', item.resourceVersion ? ` at version ${item.resourceVersion}` : '');
      return [
        'event  ',
        styled(CHANGE_STYLES[item.change], item.change.padEnd(9)),
        `${item.kind} ${keyOf(item)}`,
        version,
      ];
    }
    case 'source': {
      const state = styled(item.state === 'failed' ? 'red' : 'dim', item.state.padEnd(9));
      return ['source ', state, describeSource(item.source), item.cause ? `: ${item.cause}` : ''];
    }
    case 'run':
      return runSpans(item.run);
  }
}

/**
 * A misspelt filter would look like a quiet cluster. It gets only a warning, since the kind or controller may yet
 * appear.
 */
async function warningsAbout(
  { kind, controller }: FeedFilter,
  sources: Source[],
  log: LogConnection,
): Promise<string[]> {
  const warnings: string[] = [];
  if (kind !== undefined && !sources.some((source) => namesKind(kind, source))) {
    const recorded = [...new Set(sources.map(groupKindOf))].sort().join(', ') || 'nothing yet';
    warnings.push(
      `No recorded kind is called "${kind}". The log has ${recorded}; "tidelog watcher --record" adds more.`,
    );
  }
  if (controller !== undefined) {
    const names = await controllerNames(log, log.link);
    if (!names.includes(controller))
      warnings.push(`No worker has a controller called "${controller}". They have ${names.join(', ') || 'none yet'}.`);
  }
  return warnings;
}

/** Prints until the signal aborts. It outlasts a restart of NATS, and misses nothing that NATS kept. */
export async function tail(
  log: LogConnection,
  options: TailOptions,
  out: Terminal,
  notes: Terminal,
  signal: AbortSignal,
): Promise<void> {
  const since = options.since === undefined ? undefined : new Date(Date.now() - options.since);
  const filter: FeedFilter = { ...options };
  const feed = new Feed(log, since, (item) => {
    if (!passes(item, filter)) return;
    if (options.output === 'json') out.json(item);
    else out.line(styled('dim', `${clockOf(item.time)} `), ...spansOf(item));
  });
  const sources = await feed.open(signal);
  filter.kind &&= withoutAlias(filter.kind, sources);
  for (const warning of await warningsAbout(options, sources, log)) notes.line(styled('yellow', warning));
  notes.line(styled('dim', `Following ${log.names.instance} at ${log.address}. Ctrl-C stops.`));
  for (;;) {
    const error = await feed.follow(signal).catch((thrown: unknown) => thrown);
    signal.throwIfAborted();
    if (error instanceof NewerFormatError) throw error;
    notes.line(styled('yellow', `Interrupted: ${messageOf(error)}`));
    do await sleep(RETRY_MS, signal);
    while (log.link.aborted || !(await feed.open(signal).catch(() => undefined)));
    notes.line(styled('dim', 'Following again.'));
  }
}
