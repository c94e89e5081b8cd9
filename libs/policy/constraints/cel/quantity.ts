import {
  celFunc,
  celMap,
  celMethod,
  CelScalar,
  isCelMap,
  type CelFunc,
  type CelMap,
  type CelValue,
} from '@bufbuild/cel';
import { isInt64, MAP } from './values.ts';

const { BOOL, DOUBLE, DYN, INT, STRING } = CelScalar;

const SYNTAX = /^([-+]?)(?=\.?\d)(\d{0,100})(?:\.(\d{0,100}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([-+]?\d{1,3}))?$/;
const POWERS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const ONE = 10n ** 9n;

/** The library has no way to add a type, so a quantity is a map with this one key. That makes `==` work. */
const BILLIONTHS = '@billionths';

/** Like Kubernetes, it rounds what is finer than a billionth away from zero. */
export function parseQuantity(text: string): bigint {
  const parts = SYNTAX.exec(text);
  if (!parts) throw new Error('the string is not a quantity');
  const [, sign, whole = '', fraction = '', binary, decimal = '', exponent = '0'] = parts;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? 'KMGTPE'.indexOf(binary) + 1 : 0);
  const power = 9 + (POWERS[decimal] ?? Number(exponent)) - fraction.length;
  const scale = 10n ** BigInt(Math.abs(power));
  const size = power >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  return sign === '-' ? -size : size;
}

function quantityOf(billionths: bigint): CelMap {
  return celMap(new Map([[BILLIONTHS, billionths]]));
}

function sizeOf(quantity: CelValue): bigint {
  const size = isCelMap(quantity) ? quantity.get(BILLIONTHS) : undefined;
  if (typeof size !== 'bigint') throw new Error('a quantity is needed');
  return size;
}

const termOf = (value: CelValue): bigint => (typeof value === 'bigint' ? value * ONE : sizeOf(value));
const signOf = (size: bigint): bigint => BigInt(Math.sign(Number(size)));
const isInteger = (size: bigint): boolean => size % ONE === 0n && isInt64(size / ONE);

/** Kubernetes' quantity library. */
export const QUANTITY_FUNCTIONS: CelFunc[] = [
  celFunc('quantity', [STRING], MAP, (text) => quantityOf(parseQuantity(text))),
  celFunc('isQuantity', [STRING], BOOL, (text) => SYNTAX.test(text)),
  celFunc('sign', [MAP], INT, (quantity) => signOf(sizeOf(quantity))),
  celMethod('sign', MAP, [], INT, function () {
    return signOf(sizeOf(this));
  }),
  celMethod('isInteger', MAP, [], BOOL, function () {
    return isInteger(sizeOf(this));
  }),
  celMethod('asInteger', MAP, [], INT, function () {
    if (!isInteger(sizeOf(this))) throw new Error('the quantity is not an int');
    return sizeOf(this) / ONE;
  }),
  celMethod('asApproximateFloat', MAP, [], DOUBLE, function () {
    return Number(`${sizeOf(this)}e-9`);
  }),
  celMethod('add', MAP, [DYN], MAP, function (other) {
    return quantityOf(sizeOf(this) + termOf(other));
  }),
  celMethod('sub', MAP, [DYN], MAP, function (other) {
    return quantityOf(sizeOf(this) - termOf(other));
  }),
  celMethod('compareTo', MAP, [MAP], INT, function (other) {
    return signOf(sizeOf(this) - sizeOf(other));
  }),
  celMethod('isLessThan', MAP, [MAP], BOOL, function (other) {
    return sizeOf(this) < sizeOf(other);
  }),
  celMethod('isGreaterThan', MAP, [MAP], BOOL, function (other) {
    return sizeOf(this) > sizeOf(other);
  }),
];
