import { TerminalError, type Manager } from 'tidelog';
import { SPELLINGS } from '../libs/engine/redaction/spellings.ts';

const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap' } as const;
const Secret = { apiVersion: 'v1', kind: 'Secret' } as const;

export default function add(manager: Manager) {
  manager.controller('ports', ConfigMap, { namespace: 'shop' }).onChange('count', (key, map, run) => {
    if (key !== 'shop/no-ports') return;
    run.log.info('counting ports', { key });
    run.log.info(`there are ${map?.data?.ports.length}`);
  });
  manager.controller('careless', Secret, { namespace: 'vault' }).onChange('leak', async (key, _secret, run) => {
    if (key !== 'vault/login') return;
    const { data = {} } = await run.client.get(Secret, key);
    const texts = Object.values(data).flatMap((value) => Object.values(SPELLINGS).map((spell) => spell(atob(value))));
    for (const text of texts) run.log.warn(`read ${text}`, { text });
    await run.effect('send', () => texts, { input: { texts } });
    await run.client.apply({ ...Secret, metadata: { namespace: 'vault', name: 'copy' }, data });
    throw new TerminalError(`cannot use ${texts.join(' ')}`);
  });
}
