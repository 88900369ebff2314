import { describeStorms } from './storm.js';

describeStorms(600, 2, 400_000);
