import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { hostname } from 'node:os';
import { pipeline } from 'node:stream';
import type { LogSettings } from '../../libs/shared/nats/settings.ts';
import { messageOf, UserError } from '../../libs/shared/process/errors.ts';
import { ENGINE_USER, readAddress, type NatsAddress } from '../../services/run/address-file.ts';

interface Settings extends Pick<LogSettings, 'natsUser' | 'natsPassword'> {
  dataDir: string | undefined;
  natsUrl: URL[] | undefined;
  instance: string | undefined;
}

function addressIn(folder: string): NatsAddress {
  try {
    return readAddress(folder);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT')
      throw new UserError(`Cannot read the data folder ${folder}: ${messageOf(error)}.`);
    throw new UserError(
      `No "tidelog run" is active on ${folder}. If this is a standby, use the pod that "kubectl get lease" names.`,
    );
  }
}

function localAddressIn(folder: string): NatsAddress {
  const address = addressIn(folder);
  if (address.host !== hostname()) throw new UserError(`${folder} is open in ${address.pod}. Run this command there.`);
  return address;
}

/** Turns `--data-dir` into the address and the credentials of the NATS that has the folder open. */
export function withDataDir<Given extends Settings>(settings: Given): Given {
  if (settings.dataDir === undefined || settings.natsUrl) return settings;
  const { port, password, instance } = localAddressIn(settings.dataDir);
  const natsUrl = [new URL(`nats://127.0.0.1:${port}`)];
  return { ...settings, natsUrl, natsUser: ENGINE_USER, natsPassword: password, instance };
}

/** Each start of `tidelog run` has another port. Every connection to this one goes to the NATS that has the folder by then. */
export async function forwardToFolder(folder: string): Promise<{ port: number; close: () => void }> {
  const server = createServer({ noDelay: true }, (socket) => {
    try {
      const nats = connect({ host: '127.0.0.1', port: localAddressIn(folder).port, noDelay: true });
      pipeline(socket, nats, socket, () => nats.destroy());
    } catch {
      socket.destroy();
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: (server.address() as AddressInfo).port, close: () => void server.close() };
}
