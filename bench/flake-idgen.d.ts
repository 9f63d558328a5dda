declare module 'flake-idgen' {
  export default class FlakeId {
    constructor(options: { epoch: number });
    next(): Buffer;
  }
}
