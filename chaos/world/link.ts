import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';

interface Connection {
  client: Socket;
  server: Socket | undefined;
}

/** The network between one process and one loopback server. */
export class Link {
  readonly #listener: Server;
  readonly #serverPort: number;
  readonly #working = new Set<Connection>();
  readonly #sockets = new Set<Socket>();
  #cuts = 0;

  private constructor(serverPort: number) {
    this.#serverPort = serverPort;
    this.#listener = createServer({ noDelay: true, pauseOnConnect: true }, (client) => {
      const connection = { client, server: undefined };
      this.#working.add(connection);
      this.#own(client, connection);
      if (this.#cuts === 0) this.#carry(connection);
    });
  }

  static async to(serverPort: number): Promise<Link> {
    const link = new Link(serverPort);
    await once(link.#listener.listen(0, '127.0.0.1'), 'listening');
    return link;
  }

  get address(): string {
    return `127.0.0.1:${(this.#listener.address() as AddressInfo).port}`;
  }

  /** Nothing passes until the function returned is called. Then all that was sent arrives, late, as TCP would have it. */
  cut(): () => void {
    if (this.#cuts++ === 0) for (const connection of this.#working) this.#stall(connection);
    return () => {
      if (--this.#cuts === 0) for (const connection of this.#working) this.#carry(connection);
    };
  }

  /** The present connections stay open and never carry anything again, as when a NAT forgets them. New ones work. */
  leaveHalfOpen(): void {
    for (const connection of this.#working) this.#stall(connection);
    this.#working.clear();
  }

  close(): void {
    this.#listener.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #own(socket: Socket, connection: Connection): void {
    this.#sockets.add(socket);
    socket.on('error', () => {});
    socket.on('close', () => {
      this.#sockets.delete(socket);
      if (!this.#working.delete(connection)) return;
      connection.client.destroySoon();
      connection.server?.destroySoon();
    });
  }

  #carry(connection: Connection): void {
    if (!connection.server) {
      connection.server = connect({ port: this.#serverPort, host: '127.0.0.1', noDelay: true });
      this.#own(connection.server, connection);
    }
    connection.client.pipe(connection.server).pipe(connection.client);
  }

  #stall({ client, server }: Connection): void {
    client.unpipe();
    server?.unpipe();
  }
}
