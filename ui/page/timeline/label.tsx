import type { ReactNode } from 'react';
import type { DrawnRow } from '../../../libs/history/timeline/rows.ts';
import { useConnection } from '../api.ts';
import { hrefOf } from '../route.ts';
import { shorten } from './shorten.ts';

/** As timeline.css draws the two lines of a label. */
const FONTS = { kind: '11px system-ui, sans-serif', key: '13px system-ui, sans-serif' };
const ruler = document.createElement('canvas').getContext('2d') as CanvasRenderingContext2D;

interface Props {
  row: DrawnRow;
  /** The rows that this one must be told from. */
  among: DrawnRow[];
  width: number;
}

export function Label({ row: { kind, key }, among, width }: Props): ReactNode {
  const { kinds } = useConnection();
  const fitting = (font: string) => (text: string) => {
    ruler.font = font;
    return ruler.measureText(text).width <= width;
  };
  const [bare = kind] = kind.split('.');
  const hasNamesake = kinds.some((other) => other !== kind && other.split('.')[0] === bare);
  const keys = among.filter((other) => other.kind === kind).map((other) => other.key);
  return (
    <div role="rowheader" className="label">
      <a href={hrefOf('object', { kind, key })} tabIndex={-1} title={`${kind} ${key}`}>
        <span className="dim">{shorten(hasNamesake ? kind : bare, kinds, fitting(FONTS.kind))}</span>{' '}
        <span>{shorten(key, keys, fitting(FONTS.key))}</span>
      </a>
    </div>
  );
}
