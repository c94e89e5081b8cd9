import { parsePoint } from '../../../libs/history/archive/points.ts';
import {
  integer,
  onOrOff,
  someFiles,
  text,
  type SettingsOf,
  type SettingTable,
} from '../../../libs/shared/process/settings.ts';
import { reconcilerSettings } from '../../../services/reconcilers/settings.ts';

/** They are choices made anew each time, so none comes from the environment. */
export const forkSettings = {
  at: { value: 'point', env: false, help: 'with --from: a time or a position; by default the end', parse: parsePoint },
  play: {
    value: 'point',
    bare: 'now',
    env: false,
    help: 'with --at: then make the outside changes that followed, up to this point or the end',
    parse: parsePoint,
  },
  secrets: { value: 'file', env: false, help: 'with --from: the output of "kubectl get secrets -o yaml"', parse: text },
  realEffects: { ...onOrOff, env: false, help: "with --from: call effects, although they carry production's ids" },
} satisfies SettingTable;

export const devSettings = {
  // Never from the environment: a shell that points at production must not make this command go there.
  kubeconfig: { value: 'file', env: false, help: 'use this real cluster in place of the sandbox', parse: text },
  context: { value: 'name', env: false, help: 'use the real cluster of this kubeconfig context', parse: text },
  workers: { value: 'count', default: '2', help: 'how many workers to start', parse: integer(1, 16) },
  controllers: { ...reconcilerSettings.controllers, help: 'run this module, and restart it on every save' },
  // Only the path: the workers read the file, again after each save.
  settings: { ...reconcilerSettings.settings, parse: text },
  from: { ...someFiles, value: 'bundle', help: 'start the sandbox with the objects of this bundle, or of several' },
  ...forkSettings,
} satisfies SettingTable;

export type DevSettings = SettingsOf<typeof devSettings>;
