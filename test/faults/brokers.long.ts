import { describeStorms } from '../brokers/storm.js';

describeStorms(20_000, 10, 1_800_000);
