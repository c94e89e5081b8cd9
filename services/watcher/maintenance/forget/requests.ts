import type { Msg } from '@nats-io/transport-node';
import { Mutex } from 'async-mutex';
import { z } from 'zod';
import type { LogConnection } from '../../../../libs/shared/nats/connection.ts';
import {
  forgetSubject,
  type ForgetAnswer,
  type ForgetRequest,
  type Forgotten,
} from '../../../../libs/shared/records/forget.ts';
import { decodeRecord, encodeRecord } from '../../../../libs/shared/records/format.ts';
import { messageOf, UserError } from '../../../../libs/shared/process/errors.ts';
import type { Logger } from '../../../../libs/shared/process/logger.ts';
import { Notifier } from '../../../../libs/shared/process/notifier.ts';
import { whenAborted } from '../../../../libs/shared/process/tasks.ts';

interface Dependencies {
  log: LogConnection;
  logger: Logger;
  forget: (request: ForgetRequest, onErased: (count: number) => void, signal: AbortSignal) => Promise<Forgotten>;
}

const ANSWER_WITHIN_MS = 1000;
const REMEMBERED_ANSWERS = 64;

const word = z.string().min(1);
const requestSchema = z.union([
  z.object({ id: word, kind: word, name: word, namespace: word, dryRun: z.boolean() }),
  z.object({ id: word, user: word, dryRun: z.boolean() }),
]);

class ForgetServer {
  readonly #dependencies: Dependencies;
  readonly #signal: AbortSignal;
  /** By request id. */
  readonly #answers = new Map<string, ForgetAnswer>();
  readonly #changes = new Notifier();
  /** Requests are served one at a time, since each rewrites the list of gaps. */
  readonly #mutex = new Mutex();

  constructor(dependencies: Dependencies, signal: AbortSignal) {
    this.#dependencies = dependencies;
    this.#signal = signal;
  }

  async answer({ data, subject }: Msg): Promise<ForgetAnswer | undefined> {
    const request = requestSchema.parse(decodeRecord(data, subject));
    const { id } = request;
    if (!this.#answers.has(id)) {
      this.#answers.set(id, { state: 'working', erased: 0 });
      void this.#mutex.runExclusive(() => this.#work(request));
    }
    await this.#changes.until(() => this.#answers.get(id)?.state !== 'working', this.#signal, ANSWER_WITHIN_MS);
    return this.#answers.get(id);
  }

  async #work(request: ForgetRequest): Promise<void> {
    const { logger, forget } = this.#dependencies;
    const onErased = (erased: number): void => void this.#answers.set(request.id, { state: 'working', erased });
    let answer: ForgetAnswer;
    try {
      answer = {
        state: 'done',
        forgotten: await forget(request, onErased, this.#signal),
      };
      if (!request.dryRun) logger.warn(answer.forgotten, 'erased history on request');
    } catch (error) {
      const unfinished = `The watcher could not finish (${messageOf(error)}). Run this again.`;
      answer = { state: 'failed', error: error instanceof UserError ? error.message : unfinished };
    }
    for (const [id, { state }] of this.#answers) {
      if (this.#answers.size > REMEMBERED_ANSWERS && state !== 'working') this.#answers.delete(id);
    }
    this.#answers.set(request.id, answer);
    this.#changes.notify();
  }
}

/** NATS decides who may ask. A watcher that may not listen goes on with its other work. */
export async function serveForgetRequests(dependencies: Dependencies, signal: AbortSignal): Promise<never> {
  const { log, logger } = dependencies;
  const server = new ForgetServer(dependencies, signal);
  const subject = forgetSubject(log.names);
  const respond = async (message: Msg): Promise<void> => {
    const answer = await server.answer(message).catch((error: unknown): ForgetAnswer => {
      const cause = error instanceof z.ZodError ? 'the request is malformed' : messageOf(error);
      return { state: 'failed', error: `The watcher could not answer (${cause}). Run this again.` };
    });
    if (answer) message.respond(encodeRecord(answer));
  };
  const subscription = log.nats.subscribe(subject, {
    callback: (error, message) => {
      if (error) return logger.warn({ cause: messageOf(error) }, 'cannot serve "tidelog forget"');
      // A reader can have a consumer deliver stored messages here, but they keep their own subjects. And an answer
      // goes out with the watcher's permissions, so only to an inbox.
      if (message.subject === subject && message.reply?.startsWith('_INBOX.')) respond(message).catch(() => {});
    },
  });
  await whenAborted(signal);
  subscription.unsubscribe();
  throw signal.reason;
}
