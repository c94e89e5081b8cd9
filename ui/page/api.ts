import { keepPreviousData, useQuery, type UseQueryResult } from '@tanstack/react-query';
import { createContext, useContext } from 'react';
import { parseExact } from '../../libs/shared/json/exact.ts';
import type { Answers, State } from '../server/api.ts';
import { queryOf, type Params } from './route.ts';

/** While the server is still reading history. */
export const LOADING_POLL_MS = 250;
/** Where answers hold what is shown as YAML: a version, what a run sent and was answered, and a replay's differences. */
const EXACT_PATHS = /^(object|differences|(calls|effects)\.\d+\.(request|input|answer))$/;
const STORED_TOKEN = 'token';
const token = new URLSearchParams(location.search).get('token') ?? localStorage.getItem(STORED_TOKEN) ?? '';

export class RefusedError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Stores the token once the server has accepted it. A link that comes without a token then opens in this browser. */
export function rememberToken(): void {
  localStorage.setItem(STORED_TOKEN, token);
}

export async function ask<Name extends keyof Answers>(
  name: Name,
  params: Params,
  signal: AbortSignal,
): Promise<Answers[Name]> {
  const headers = { authorization: `Bearer ${encodeURIComponent(token)}` };
  const response = await fetch(`/api/${name}${queryOf(params)}`, { headers, signal });
  const body = parseExact(await response.text(), EXACT_PATHS);
  if (!response.ok) throw new RefusedError(response.status, (body as { error: string }).error);
  return body as Answers[Name];
}

export interface Connection extends State {
  isLive: boolean;
  isConnected: boolean;
}

export const ConnectionContext = createContext<Connection | undefined>(undefined);

export function useConnection(): Connection {
  return useContext(ConnectionContext) as Connection;
}

interface QueryOptions {
  /** How often to ask again while history grows. */
  everyMs?: number | undefined;
  /** The last answer stays in view until the next is there, and one from a part of history is asked for again. */
  keepsLast?: boolean;
  isWanted?: boolean;
  /** The query is not repeated, even after a reconnection. */
  isFinal?: boolean;
  /** The answer is read from the log itself, so it is whole while the server is still reading history. */
  isWhole?: boolean;
  /** The query is repeated whenever this value changes. */
  revision?: unknown;
}

/** Queries are suspended while the page is disconnected, and repeated once it reconnects. */
export function useAnswer<Name extends keyof Answers>(
  name: Name,
  params: Params,
  { everyMs, keepsLast = false, isWanted = true, isFinal = false, isWhole = false, revision }: QueryOptions = {},
): UseQueryResult<Answers[Name]> {
  const { isLive, isLoaded: hasMarks, isConnected } = useConnection();
  const isLoaded = hasMarks || isWhole;
  return useQuery<Answers[Name]>({
    queryKey: [name, params, revision, keepsLast && isLoaded],
    queryFn: ({ signal }) => ask(name, params, signal),
    staleTime: isFinal ? Infinity : 0,
    enabled: isWanted && isConnected,
    refetchInterval: everyMs !== undefined && !isLoaded ? LOADING_POLL_MS : isLive && everyMs,
    ...(keepsLast && { placeholderData: keepPreviousData }),
  });
}
