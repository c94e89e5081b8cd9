import type { Manager } from 'tidelog';
import { addWith } from './controllers.ts';

export default function add(manager: Manager) {
  addWith(manager, 'cores');
}
