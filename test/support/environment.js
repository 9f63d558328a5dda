// Jest's environment for Node, with an ordinary global object. In Jest's own, each use of a global such as `Math` or
// `Promise` goes through a proxy, which makes much code several times slower.
import { setFlagsFromString } from 'node:v8';
import vm from 'node:vm';
import { TestEnvironment } from 'jest-environment-node';

// As in scripts/servers/pglite.ts.
setFlagsFromString('--liftoff-only');

export default class extends TestEnvironment {
  constructor(...args) {
    const { createContext } = vm;
    vm.createContext = () => createContext(vm.constants.DONT_CONTEXTIFY);
    try {
      super(...args);
    } finally {
      vm.createContext = createContext;
    }
  }
}
