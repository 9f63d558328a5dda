// Each is in ASCII order, so text of a fixed width sorts as its number does.
export const DIGITS = '0123456789';
/** Crockford's. */
export const BASE32 = `${DIGITS}ABCDEFGHJKMNPQRSTVWXYZ`;
export const BASE62 = `${DIGITS}ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz`;
