import { controllersOf } from './all.ts';

export default controllersOf('v1');
