import { keyOf, splitKey, type Manager } from 'tidelog';
import { ConfigMap, PURPOSE, Ticket, type Version } from './kinds.ts';
import { tracer } from './trace.ts';

/** A controller as a user would write it: a child, a timer, a status and a finalizer. Its second version is sharded. */
export function addTickets(manager: Manager, version: Version): void {
  const tickets = manager.controller('ticket', Ticket, version === 'v2' ? { shardBy: 'namespace' } : {});
  tickets.watches(ConfigMap, ({ metadata }) => [keyOf(metadata)], { selector: `${PURPOSE}=receipt` });

  tickets.onChange('issue', async (key, ticket, run) => {
    const trace = tracer('ticket', key, run);
    const receipt = run.cache.find(ConfigMap, key);
    const spec = ticket?.metadata.deletionTimestamp ? undefined : ticket?.spec;
    const receiptVersion = receipt && Number(receipt.metadata.resourceVersion);
    // The handler's own object is newer than the snapshot's if adding the finalizer met a conflict.
    const cached = run.cache.find(Ticket, key);
    const revision = cached && !cached.metadata.deletionTimestamp ? cached.spec.revision : null;
    await trace({ type: 'saw', revision, receiptVersion });
    const uid = ticket?.metadata.uid ?? '';
    if (!spec) {
      if (!receipt) return;
      await trace({ type: 'wrote', ticket: uid });
      await run.client.delete(receipt);
      return;
    }

    const isRipe = spec.ripeAt <= run.now();
    if (!isRipe) run.enqueueAfter(key, spec.ripeAt - run.now());
    const state = `${version} ${spec.revision} ${isRipe ? 'ripe' : 'green'}`;
    if (receipt?.data?.state === state) return;
    const data = { state, serial: String(run.random()), issuedAt: String(run.now()) };
    const metadata = { ...splitKey(key), labels: { [PURPOSE]: 'receipt' } };
    const written = await (receipt
      ? run.client.update({ ...receipt, data })
      : run.client.create({ ...ConfigMap, metadata, data }));
    await trace({ type: 'wrote', ticket: uid, receiptVersion: Number(written.metadata.resourceVersion) });
    // The next run races with the event of this write.
    run.enqueue(key);
  });

  tickets.onStatus('report', ({ spec }) => ({ revision: spec.revision }));

  tickets.onRemove('refund', (key, ticket, run) =>
    tracer('refund', key, run)({ type: 'refunded', ticket: ticket.metadata.uid }),
  );
}
