import { defineKind, z } from 'tidelog';

export type Version = 'v1' | 'v2';

export const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap' } as const;
export const Namespace = { apiVersion: 'v1', kind: 'Namespace' } as const;
export const Secret = { apiVersion: 'v1', kind: 'Secret' } as const;

export const Ticket = defineKind({
  group: 'chaos.example.com',
  version: 'v1',
  kind: 'Ticket',
  plural: 'tickets',
  scope: 'Namespaced',
  spec: z.object({ revision: z.int(), ripeAt: z.number() }),
  status: z.object({ revision: z.int().optional() }),
});

/** The label that says what a ConfigMap is for. */
export const PURPOSE = 'purpose';

/** The namespaces of tickets and notes. */
export const DESKS: string[] = Array.from({ length: 6 }, (_, index) => `desk-${index}`);
export const VAULT = 'vault';
/** Each desk has this many ConfigMaps that never change. */
export const ANCHORS = 20;
/** Two notes on each desk, always written in this order. */
export const PAIR = ['first', 'second'] as const;
export const PULSES = 16;
