import { Global, Module, type DynamicModule, type Type } from '@nestjs/common';
import { ConfigModule } from '@nestjs/config';
import { envFilePath, requireNamedEnvFile } from './env-file.js';
import { readSettings, Settings } from './settings.js';

const GIVEN_SETTINGS = Symbol('GIVEN_SETTINGS');

/** Provides `Settings` and `ConfigService` to every module. */
@Global()
@Module({
  imports: [ConfigModule.forRoot({ isGlobal: true, envFilePath: envFilePath() })],
  providers: [
    {
      provide: Settings,
      inject: [{ token: GIVEN_SETTINGS, optional: true }],
      useFactory: (given?: Settings) => given ?? loadSettings(),
    },
  ],
  exports: [Settings],
})
export class SettingsModule {}

/** The settings in the environment, and in the file that `ConfigModule` adds to it. */
export async function loadSettings(): Promise<Settings> {
  requireNamedEnvFile();
  await ConfigModule.envVariablesLoaded;
  return readSettings(process.env);
}

/** A root module that runs on `settings` in place of the environment's, so that one process can run several. */
export function withSettings(module: Type, settings: Settings): DynamicModule {
  const providers = [{ provide: GIVEN_SETTINGS, useValue: settings }];
  return { module: class Root {}, global: true, imports: [module], providers, exports: providers };
}
