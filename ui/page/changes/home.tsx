import { useEffect, type ReactNode } from 'react';
import { useAnswer, useConnection } from '../api.ts';
import { Loading } from '../parts/states.tsx';
import { hrefOf } from '../route.ts';

/** An address without a view opens the changes of a recorder, and otherwise the overview. */
export function Home(): ReactNode {
  const { isConnected } = useConnection();
  const { data, isError } = useAnswer('home', {});
  const isKnown = data !== undefined || isError || !isConnected;
  useEffect(() => {
    if (isKnown) location.replace(hrefOf(data?.isRecorder ? 'changes' : 'overview'));
  }, [isKnown, data]);
  return <Loading />;
}
