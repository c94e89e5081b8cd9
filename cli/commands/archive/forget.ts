import { randomUUID } from 'node:crypto';
import { PermissionViolationError, RequestError } from '@nats-io/transport-node';
import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import {
  forgetSubject,
  type ForgetAnswer,
  type ForgetObjectRequest,
  type ForgetRequest,
  type ForgetUserRequest,
  type Forgotten,
  type ForgottenObject,
  type ForgottenUser,
} from '../../../libs/shared/records/forget.ts';
import { decodeRecord, encodeRecord } from '../../../libs/shared/records/format.ts';
import { messageOf, UserError } from '../../../libs/shared/process/errors.ts';
import { counted } from '../../output/phrases.ts';
import { Progress } from '../../output/progress.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

const ANSWER_TIMEOUT_MS = 10_000;

async function ask(log: LogConnection, request: ForgetRequest): Promise<ForgetAnswer> {
  const subject = forgetSubject(log.names);
  try {
    const { data } = await log.nats.request(subject, encodeRecord(request), { timeout: ANSWER_TIMEOUT_MS });
    return decodeRecord<ForgetAnswer>(data, subject);
  } catch (error) {
    if (error instanceof UserError) throw error;
    const cause = error instanceof RequestError ? error.cause : error;
    if (cause instanceof PermissionViolationError) {
      throw new UserError(
        `Forgetting takes an administrator's NATS credentials, which have the permission to publish to ${subject}.`,
      );
    }
    throw new UserError(
      `No active watcher of the instance "${log.names.instance}" answered (${messageOf(cause)}). ` +
        'Check "tidelog status", and run this again.',
    );
  }
}

async function untilForgotten(log: LogConnection, request: ForgetRequest): Promise<Forgotten> {
  const progress = new Progress();
  try {
    for (;;) {
      const answer = await ask(log, request);
      if (answer.state === 'done') return answer.forgotten;
      if (answer.state === 'failed') {
        const isTooOld = 'user' in request && answer.error.includes('malformed');
        throw new UserError(isTooOld ? 'The active watcher cannot forget a user. Upgrade it.' : answer.error);
      }
      progress.update(() => (answer.erased > 0 ? `Erasing: ${answer.erased} messages` : 'Searching the log'));
    }
  } finally {
    progress.clear();
  }
}

export async function forgetUser(
  log: LogConnection,
  request: Omit<ForgetUserRequest, 'id'>,
  output: 'text' | 'json',
  out: Terminal,
): Promise<void> {
  const { requests, violations } = (await untilForgotten(log, { ...request, id: randomUUID() })) as ForgottenUser;
  if (output === 'json') return out.json({ ...request, requests, violations }, 2);
  out.line(
    `${request.dryRun ? 'Would erase' : 'Erased'} ${counted(requests, 'request')} and ${counted(violations, 'violation')} of `,
    styled('bold', request.user),
    '.',
  );
  if (requests + violations === 0) out.line('The name must be the whole one, exactly as "tidelog why" prints it.');
  out.line('Objects, run records, bundles and backups that hold the name are not touched. New requests are recorded.');
}

export async function forgetObject(
  log: LogConnection,
  request: Omit<ForgetObjectRequest, 'id'>,
  output: 'text' | 'json',
  out: Terminal,
): Promise<void> {
  const { dryRun } = request;
  const forgotten = (await untilForgotten(log, { ...request, id: randomUUID() })) as ForgottenObject;
  if (output === 'json') return out.json({ ...forgotten, dryRun }, 2);
  const { kind, key, versions, runs, requeues, violations, requests, kept } = forgotten;
  out.line(
    `${dryRun ? 'Would erase' : 'Erased'} ${counted(versions, 'version')} of `,
    styled('bold', `${kind} ${key}`),
    violations > 0 ? `, ${counted(violations, 'violation')}` : '',
    requests ? `, ${counted(requests, 'witnessed request')}` : '',
    `, ${counted(runs, 'run record')} and the errors of ${counted(requeues, 'requeue')}.`,
  );
  if (kept.length > 0) {
    const advice = 'If that still has the text, change or delete the object, and run this again.';
    out.line(styled('yellow', `The last recorded version, ${kept.join(' and ')}, stays. ${advice}`));
  }
  if (requests === undefined) {
    out.line(styled('yellow', 'The watcher is too old to erase witnessed requests. Upgrade it, and run this again.'));
  }
  out.line('Copies in other objects, bundles and backups are not touched. Change any password that was exposed.');
}
