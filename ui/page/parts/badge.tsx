import type { ReactNode } from 'react';

const TONES = {
  good: ['success', 'active', 'complete', 'created', 'live', 'same', 'proven'],
  bad: [
    'error',
    'terminal',
    'timeout',
    'silent',
    'failed',
    'deleted',
    'disconnected',
    'diverged',
    'unknown',
    'missing',
  ],
  warn: [
    'conflict',
    'aborted',
    'listing',
    'waiting',
    'paused',
    'slowed',
    'stale',
    'inferred',
    'warn',
    'Warning',
    'not replayable',
    'not authenticated',
  ],
  info: ['modified', 'bundle', 'changed', 'extra', 'witnessed'],
};

export function toneOf(word: string): string {
  return Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] ?? 'plain';
}

export function Badge({ word, tone = toneOf(word) }: { word: string; tone?: string }): ReactNode {
  return <span className={`badge ${tone}`}>{word}</span>;
}
