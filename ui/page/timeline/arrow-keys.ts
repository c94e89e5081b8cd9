import type { KeyboardEvent } from 'react';

const SCROLLING_KEYS = ['PageUp', 'PageDown', 'Home', 'End'];

function firstInView(grid: HTMLElement): HTMLElement | undefined {
  const { top } = grid.getBoundingClientRect();
  return [...grid.querySelectorAll<HTMLElement>('.label a')].find((label) => label.getBoundingClientRect().top >= top);
}

/** The grid is one stop for Tab. Within it, up and down go from row to row, and left and right from mark to mark. */
export function moveFocus(event: KeyboardEvent<HTMLElement>): void {
  const { key, currentTarget: grid } = event;
  const target = event.target as HTMLElement;
  // The row that has the focus is about to scroll away, and would take the focus with it.
  if (SCROLLING_KEYS.includes(key)) grid.focus();
  if (!key.startsWith('Arrow') || event.altKey || event.metaKey) return;
  event.preventDefault();
  const row = target.closest('[role=row]');
  if (!row) return firstInView(grid)?.focus();
  if (key === 'ArrowUp' || key === 'ArrowDown') {
    return (key === 'ArrowUp' ? row.previousElementSibling : row.nextElementSibling)?.querySelector('a')?.focus();
  }
  const links = [...row.querySelectorAll<HTMLElement>('a')];
  // Left of the label is the latest mark.
  links.at((links.indexOf(target) + (key === 'ArrowLeft' ? -1 : 1)) % links.length)?.focus();
}
