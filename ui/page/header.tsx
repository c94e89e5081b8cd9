import { useLayoutEffect, useState, type ReactNode } from 'react';
import type { Connection } from './api.ts';
import { Badge } from './parts/badge.tsx';
import { Choice, CopyButton } from './parts/controls.tsx';
import { hrefOf, permalink } from './route.ts';
import { counted } from './words.ts';

const STORED_THEME = 'theme';
const TABS = [
  ['changes', 'Changes'],
  ['overview', 'Overview'],
  ['timeline', 'Timeline'],
] as const;

interface Props {
  view: string;
  connection: Connection | undefined;
  isServerGone: boolean;
}

function ThemeChoice(): ReactNode {
  const [theme, setTheme] = useState(localStorage.getItem(STORED_THEME) ?? '');
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem(STORED_THEME, theme);
  }, [theme]);
  const themes = { '': 'System', light: 'Light', dark: 'Dark' };
  return <Choice label="Theme" value={theme} choices={themes} onChoose={setTheme} />;
}

function OriginLabel({ connection: { origin, isConnected } }: { connection: Connection }): ReactNode {
  return (
    <span className="origin">
      <Badge word={isConnected ? origin.type : 'disconnected'} />
      <span className="cut">{origin.type === 'live' ? `${origin.instance} at ${origin.address}` : origin.name}</span>
    </span>
  );
}

function noticeOf({ connection, isServerGone }: Props): [tone: string, text: string] | undefined {
  if (isServerGone) return ['bad', 'Disconnected: the server does not answer. Is "tidelog ui" still running?'];
  if (!connection) return undefined;
  const { origin, problem, isLoaded, counts } = connection;
  if (problem && origin.type === 'bundle') return ['bad', `Only a part of the bundle is shown. ${problem}`];
  if (problem)
    return ['bad', `Disconnected from the log: ${problem.replace(/\.$/, '')}. This page will catch up by itself.`];
  if (!isLoaded)
    return ['', `Reading history: ${counted(counts.versions, 'version')} and ${counted(counts.runs, 'run')} so far.`];
  if (counts.unreadable > 0)
    return ['', `Left out: ${counted(counts.unreadable, 'record')} of runs that this release cannot read.`];
  return undefined;
}

export function Header(props: Props): ReactNode {
  const { view, connection } = props;
  const [tone, notice] = noticeOf(props) ?? [];
  return (
    <header>
      <div className="bar">
        <span className="brand">
          <img src="/icon.svg" alt="" width="22" height="22" /> Tidelog
        </span>
        <nav aria-label="Views">
          {TABS.map(([each, name]) => (
            <a key={each} href={hrefOf(each)} aria-current={each === view ? 'page' : undefined}>
              {name}
            </a>
          ))}
        </nav>
        {connection && <OriginLabel connection={connection} />}
        <CopyButton label="Copy link" text={permalink} />
        <ThemeChoice />
      </div>
      <div role="status">{notice && <p className={`banner ${tone}`}>{notice}</p>}</div>
    </header>
  );
}
