import { describe } from '@jest/globals';
import { memoryStore } from 'nestjs-idgen/memory';
import { ledgerContract } from './contract.js';

describe("the memory store's ledger", () => {
  const { ledger } = memoryStore();
  ledgerContract(() => ledger);
});
