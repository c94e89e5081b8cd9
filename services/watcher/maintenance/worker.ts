// The thread that `Chores` starts. It lives for one connection to NATS, so what it remembers is of one log.
import { parentPort, workerData } from 'node:worker_threads';
import { LogConnection } from '../../../libs/shared/nats/connection.ts';
import { messageOf, UserError } from '../../../libs/shared/process/errors.ts';
import { createLogger, type LogLevel } from '../../../libs/shared/process/logger.ts';
import { restarting, together } from '../../../libs/shared/process/tasks.ts';
import type { ForgetRequest } from '../../../libs/shared/records/forget.ts';
import { Compactor } from './compactor.ts';
import type { ChoreSettings, FromThread, Lease, ToThread } from './protocol.ts';
import { keepRequeuesMerged } from './requeue-merger.ts';
import { ResultShares } from './result-shares.ts';
import { ViolationShares } from './violation-shares.ts';

const { connection, name, logLevel, retentionMs, maxBytes } = workerData as ChoreSettings;
const tell = (message: FromThread): void => parentPort?.postMessage(message);
const logger = createLogger(logLevel as LogLevel, {}, { write: (line) => tell({ type: 'log', line }) });

const questions = new Map<number, (result: boolean) => void>();
let lastQuestion = 0;

function ask(question: (id: number) => FromThread): Promise<boolean> {
  return new Promise((resolve) => {
    questions.set(++lastQuestion, resolve);
    tell(question(lastQuestion));
  });
}

const lease: Lease = {
  async assertHeld() {
    await ask((id) => ({ type: 'held', id }));
  },
  swap: (...args) => ask((id) => ({ type: 'swap', id, args })),
};

function connect(): Promise<LogConnection> {
  const file = (text: string | undefined): (() => string) | undefined => (text === undefined ? undefined : () => text);
  const { natsUrl, natsCreds, natsCa, natsCert, natsKey } = connection;
  const files = { natsCreds: file(natsCreds), natsCa: file(natsCa), natsCert: file(natsCert), natsKey: file(natsKey) };
  return LogConnection.open({ ...connection, ...files, natsUrl: natsUrl.map((url) => new URL(url)) }, name);
}

const log = await connect();
const { link } = log;
const compacted = { inc: (count: number) => tell({ type: 'compacted', count }) };
const trimmed = {
  inc: ({ controller }: { controller: string }, count: number) => tell({ type: 'trimmed', controller, count }),
};
const compactor = new Compactor({ log, logger, metrics: { compacted }, retentionMs, maxBytes });

async function forget(request: ForgetRequest): Promise<void> {
  try {
    const onErased = (count: number): void => tell({ type: 'erased', count });
    const dependencies = { log, session: lease, signal: link, onErased };
    const forgotten =
      'user' in request
        ? await (await import('./forget/user.ts')).forgetUser(dependencies, request)
        : await (await import('./forget/erasure.ts')).forgetObject(dependencies, request);
    tell({ type: 'forgotten', forgotten });
  } catch (error) {
    tell({ type: 'not forgotten', message: messageOf(error), isUserError: error instanceof UserError });
  }
}

parentPort?.on('message', (message: ToThread) => {
  if (message.type === 'full') return compactor.requestPass();
  if (message.type === 'forget') return void forget(message.request);
  questions.get(message.id)?.(message.result);
  questions.delete(message.id);
});

await together(link, [
  (each) => restarting(each, logger, 'compaction failed', () => compactor.run(lease, each)),
  (each) => restarting(each, logger, 'cannot merge requeues', () => keepRequeuesMerged(log, each)),
  (each) => restarting(each, logger, 'cannot share out RESULTS', () => new ResultShares(log, trimmed).run(each)),
  (each) => restarting(each, logger, 'cannot share out VIOLATIONS', () => new ViolationShares(log).run(each)),
]);
throw link.reason;
