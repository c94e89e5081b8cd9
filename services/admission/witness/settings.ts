import { onOrOff, type SettingTable } from '../../../libs/shared/process/settings.ts';

export const witnessSettings = {
  callersRestricted: {
    ...onOrOff,
    default: 'false',
    help: "the network lets only the API server reach --listen, so the witness's names count as authenticated",
  },
} satisfies SettingTable;
