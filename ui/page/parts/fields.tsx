import type { ReactNode } from 'react';
import type { GraphNode } from '../../../libs/history/why/graph.ts';

/** A line for each changed field, with excerpts of its old and new value. */
export function Fields({ fields = [] }: { fields: GraphNode['fields'] }): ReactNode {
  return fields.map(({ path, before, after }) => (
    <code key={path} className="field">
      {path}: {before !== undefined && <del className="removed">{before}</del>}{' '}
      {after !== undefined && <ins className="added">{after}</ins>}
    </code>
  ));
}
