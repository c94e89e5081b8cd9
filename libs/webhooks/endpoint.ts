import { Gauge, type Registry } from 'prom-client';
import type { KubeTransport } from '../shared/kube/transport.ts';
import { hostsOf, type Target } from '../shared/kube/webhook-target.ts';
import { UserError } from '../shared/process/errors.ts';
import type { Check } from '../shared/process/health.ts';
import type { Logger } from '../shared/process/logger.ts';
import { DirectoryStore } from './certificates/directory-store.ts';
import { expiryOf, type Clock } from './certificates/pem.ts';
import { PolledSource, type CertificateStore, type IsTrusted } from './certificates/polled-source.ts';
import { SecretStore } from './certificates/secret-store.ts';
import type { CertificateSource } from './certificates/source.ts';
import type { ConfigurationOptions } from './registration/configuration.ts';
import { Registrar, type Kept, type RegistrarOptions } from './registration/registrar.ts';
import type { CertificateSettings } from './settings.ts';

const YEAR_MS = 365 * 86_400_000;

const TIMING = {
  servingLifetimeMs: YEAR_MS,
  authorityLifetimeMs: 10 * YEAR_MS,
  filePollMs: 1000,
  apiPollMs: 3000,
  settleMs: 5000,
  challengeMs: 30_000,
  lingerMs: 600_000,
};

export type Timing = typeof TIMING;

export interface EndpointOptions {
  settings: CertificateSettings;
  /** Undefined where nothing is registered. */
  target: Target | undefined;
  /** The Secret of the self-managed certificate, unless the settings name another. */
  defaultSecret: string;
  /** What to keep current with the certificate's authorities. */
  configurationsWith: (options: ConfigurationOptions) => Kept[];
  instance: string;
  /** The install namespace. */
  namespace: string;
  transport: KubeTransport;
  logger: Logger;
  registry: Registry;
  /** Whether a review sent now would get its true answer. It must not depend on `checks()`, which waits for it. */
  canAnswer: () => boolean;
  timing?: Partial<Timing>;
}

/** What makes a pod callable by the API server: its certificate and its webhook configurations. */
export interface Endpoint {
  readonly certificates: CertificateSource;
  checks: () => Check[];
  /** What a configuration needs in order to be kept. */
  readonly configurationOptions: ConfigurationOptions;
  /** Keeps more configurations, which neither wait for the others nor hold them up. Call it before `run`. */
  addRegistrar: (own: Pick<RegistrarOptions, 'name' | 'consequence' | 'configurations' | 'canAnswer'>) => Registrar;
  /** Has the configurations read now, and not at the next poll. */
  lookAgain: () => void;
  /** Resolves once the signal has aborted. */
  run: (signal: AbortSignal) => Promise<void>;
}

function storeOf(options: EndpointOptions & Timing & { clock: Clock }, isTrusted: IsTrusted): CertificateStore {
  const { target, defaultSecret } = options;
  const { certDir, certSecret, certHost } = options.settings;
  if (certDir !== undefined) {
    if (certSecret === undefined && certHost.length === 0) return new DirectoryStore(certDir, options.clock);
    throw new UserError('--cert-secret and --cert-host describe a self-managed certificate. Drop them or --cert-dir.');
  }
  const hosts = [...new Set([...(target ? hostsOf(target) : ['localhost', '127.0.0.1']), ...certHost])];
  return new SecretStore({ ...options, name: certSecret ?? defaultSecret, hosts, isTrusted });
}

function exportGauges(registry: Registry, certificates: CertificateSource, registrars: Registrar[]): void {
  const gauge = (name: string, help: string, value: () => number | undefined): void => {
    const metric: Gauge = new Gauge({
      name,
      help,
      registers: [registry],
      collect() {
        const reading = value();
        if (reading === undefined) metric.remove();
        else metric.set(reading);
      },
    });
  };
  gauge(
    'tidelog_webhook_certificate_expiry_timestamp_seconds',
    'When the certificate that this pod serves expires.',
    () => certificates.current && expiryOf(certificates.current.cert) / 1000,
  );
  gauge('tidelog_webhook_registered', 'Whether this pod last found its webhook configurations in order.', () =>
    registrars.length > 0 ? Number(registrars.every(({ isKept }) => isKept)) : undefined,
  );
}

/** Fails with a `UserError` on settings that contradict each other. */
export function endpointOf(given: EndpointOptions): Endpoint {
  const clock: Clock = () => given.transport.serverTime();
  const options = { ...given, ...TIMING, ...given.timing, clock };
  const { settings, logger, canAnswer, apiPollMs, filePollMs } = options;
  const registrars: Registrar[] = [];
  // Where we register nothing we cannot see what callers trust, and rely on the long notice that a rotation gives.
  const isTrusted: IsTrusted = (authority) => registrars.every((each) => each.isTrusted(authority));
  const store = storeOf(options, isTrusted);
  const pollMs = settings.certDir === undefined ? apiPollMs : filePollMs;
  const certificates = new PolledSource({ store, isTrusted, clock, pollMs, logger });

  const shared = { ...options, certificateOrigin: store.description, isBundleStale: () => certificates.isStale };
  const configurations = options.configurationsWith(shared);
  const addRegistrar: Endpoint['addRegistrar'] = (own) => {
    const added = new Registrar({ ...own, certificates, clock, pollMs: apiPollMs, logger });
    registrars.push(added);
    return added;
  };
  const registrar =
    configurations.length > 0
      ? addRegistrar({ name: 'webhooks', consequence: 'policies are not enforced', configurations, canAnswer })
      : undefined;
  exportGauges(options.registry, certificates, registrars);
  return {
    certificates,
    configurationOptions: shared,
    addRegistrar,
    checks: () => (registrar ? [certificates.check, registrar.check] : [certificates.check]),
    // Waiters compare the certificate with the one they had, so a spurious notification is harmless.
    lookAgain: () => certificates.changed.notify(),
    async run(signal) {
      await Promise.all([certificates.run(signal), ...registrars.map((each) => each.run(signal))]);
    },
  };
}
